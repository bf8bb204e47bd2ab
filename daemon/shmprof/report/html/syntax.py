"""A source file's text in the report's few colours."""

import functools
import itertools
import os
from typing import Any, ClassVar

from pygments.lexer import Lexer, include
from pygments.lexers.c_cpp import CLexer, CppLexer
from pygments.lexers.python import PythonLexer
from pygments.lexers.rust import RustLexer
from pygments.lexers.special import TextLexer
from pygments.token import Comment, Keyword, Literal, String, Text

from shmprof.protocol.text import printable

Pieces = list[tuple[str, str]]

_MAX_COLOURED_SIZE = 1 << 20
_STYLES = {Comment.Preproc: "k", Comment.PreprocFile: "s", Comment: "c", Keyword: "k"}
_STYLES |= {String: "s", Literal: "n"}

# Pygments looks for declarations, and tries dozens of patterns on every blank and sign. None of
# those has a colour here, and passing over them halves its time.
_STATEMENTS = [
    (r"[ \t]*[(){}\],;=*&|!>][ \t(){}\],;=*&|!>]*|(?<=\w) +|\n(?![ \t]*#)[ \t]*", Text),
    include("whitespace"),
    include("statements"),
]


class _C(CLexer):
    tokens: ClassVar = {"root": _STATEMENTS}


class _Cpp(CppLexer):
    tokens: ClassVar = {"root": _STATEMENTS}


_LEXERS: dict[str, type[Lexer]] = {".c": _C, ".rs": RustLexer}
_LEXERS |= dict.fromkeys([".py", ".pyw"], PythonLexer)
_LEXERS |= dict.fromkeys([".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".tcc"], _Cpp)


def coloured(path: str, text: str) -> list[Pieces]:
    """For each line, its pieces: a style and a text each."""
    lexer = _LEXERS.get(os.path.splitext(path)[1].lower(), TextLexer)
    if len(text) > _MAX_COLOURED_SIZE:
        lexer = TextLexer
    tokens = lexer(stripnl=False).get_tokens(text)
    lines: list[Pieces] = [[]]
    for style, alike in itertools.groupby(tokens, lambda token: _style_of(token[0])):
        for at, part in enumerate("".join(piece for _, piece in alike).split("\n")):
            if at:
                lines.append([])
            if part:
                lines[-1].append((style, _shown(part)))
    return lines[:-1]


@functools.cache
def _style_of(kind: Any) -> str:
    return next((_STYLES[one] for one in reversed(kind.split()) if one in _STYLES), "")


def _shown(text: str) -> str:
    return text if text.isprintable() else "\t".join(map(printable, text.split("\t")))
