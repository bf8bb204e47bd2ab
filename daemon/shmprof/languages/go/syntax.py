"""The tokens and the functions of a Go file, found without a compiler."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from shmprof.languages.tokens import Token

_TOKEN = re.compile(
    r"(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))|\n|`[^`]*`?"
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'"""
    r"|\w+|\+\+|--|&&|\|\||<-|(?:<<|>>|&\^|[-+*/%&|^<>=!:])=?|\S",
    re.DOTALL,
)
_DIRECTIVES = ("//go:", "//line ", "/*line ", "//export ", "// +build")
# A line that ends with one of these goes on. Any other has a semicolon added.
_GOES_ON = re.compile(r"(?!\+\+|--)[-+*/%&|^<>=!:,;({\[.~].*")
OPENING, CLOSING = {"(", "[", "{"}, {")", "]", "}"}


class Body(NamedTuple):
    """The positions among the tokens of a function's `func`, its opening brace, and its end."""

    start: int
    brace: int
    end: int


def tokens_of(data: bytes, with_comments: bool = False) -> list[Token]:
    """With the semicolons that Go adds, and with the comments that are directives."""
    text = data.decode("utf-8-sig", "surrogateescape")
    tokens: list[Token] = []
    line, last = 1, ";"
    for found in _TOKEN.finditer(text + "\n"):
        word, is_comment = found[0], bool(found["comment"])
        if (word == "\n" or (is_comment and "\n" in word)) and not _GOES_ON.fullmatch(last):
            tokens.append(Token(last := ";", line))
        if is_comment and (with_comments or word.startswith(_DIRECTIVES)):
            tokens.append(Token(word.rstrip(), line))
        elif not is_comment and word != "\n":
            tokens.append(Token(last := word, line))
        line += word.count("\n")
    return tokens


def bodies_of(words: list[str]) -> Iterator[Body]:
    """Those that are in no other function. An unfinished one ends with the file."""
    ends, opened = {}, []
    for at, word in enumerate(words):
        if word in OPENING:
            opened.append(at)
            ends[at] = len(words)
        elif word in CLOSING and opened:
            ends[opened.pop()] = at + 1
    at = 0
    while at < len(words):
        start, at = at, at + 1
        if words[start] != "func" or words[start - 1] == "]":  # as in `[]func(){first, second}`
            continue
        while at < len(words) and words[at] not in (";", ",", "=", *CLOSING):
            if words[at] == "{" and words[at - 1] not in ("struct", "interface"):
                yield Body(start, at, at := ends[at])
                break
            at = ends.get(at, at + 1)
