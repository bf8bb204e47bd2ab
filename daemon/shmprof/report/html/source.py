"""A source file's lines, each with its colours and its counts."""

import functools
import io
import math
import os
import re
import tokenize
from typing import Any, NamedTuple

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Literal, String

from shmprof.formats.totals import Share, branches_by_line
from shmprof.protocol.text import printable
from shmprof.report.coverage import File

MAX_SOURCE_SIZE = 16 << 20
HEATS = 6

_MAX_COLOURED_SIZE = 1 << 20
_LANGUAGES = {".c": "c", ".rs": "rust", ".py": "python", ".pyw": "python"}
_LANGUAGES |= dict.fromkeys([".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx", ".tcc"], "cpp")
_STYLES = {Comment.Preproc: "k", Comment.PreprocFile: "s", Comment: "c", Keyword: "k"}
_STYLES |= {String: "s", Literal: "n"}

Pieces = list[tuple[str, str]]


class Line(NamedTuple):
    """`pieces` are a style and a text each. `state` is `hit`, `missed`, `unknown` or empty."""

    number: int
    pieces: Pieces
    state: str
    figure: str
    heat: int
    branches: list[int]
    taken: Share


def annotate(file: File, hottest: int, last_attach: float) -> dict[str, Any]:
    """Its `lines`, and a `problem` with its text. Without the text, the counts are still shown."""
    counts, branches = file.counts, branches_by_line(file.counts)
    known = {*counts.lines, *counts.unknown, *branches}
    try:
        texts, problem = dict(enumerate(_coloured(file.path, _read(file.path)), 1)), ""
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        texts, problem = {}, f"The source cannot be shown: {reason}. --path-map says where it is."
    if not problem and max(known, default=0) > len(texts):
        problem = "The source has changed since it was built, so counts may be on the wrong lines."
    elif not problem and os.path.getmtime(file.path) > last_attach:
        problem = (
            "This file was written after the program started. If it changed, counts may be off."
        )
    lines = []
    for number in sorted(known | texts.keys()):
        count, own = counts.lines.get(number), branches.get(number, [])
        state = "unknown" if number in counts.unknown else {None: "", 0: "missed"}.get(count, "hit")
        text = {"": "", "unknown": "?"}.get(state, f"{count or 0:,}")
        is_mark = state == "hit" and not counts.is_counted
        heat = _heat(count, hottest) if count else 0
        pieces = texts.get(number, [])
        lines.append(
            Line(number, pieces, state, "ran" if is_mark else text, heat, own, Share.of(own))
        )
    return {"lines": lines, "problem": problem}


def _heat(count: int, hottest: int) -> int:
    return 1 + round((HEATS - 1) * math.log(count) / math.log(max(hottest, 100)))


def _read(path: str) -> str:
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError("it is not a file")
    with open(path, "rb") as file:
        data = file.read(MAX_SOURCE_SIZE + 1)
    if len(data) > MAX_SOURCE_SIZE:
        raise ValueError(f"it has more than {MAX_SOURCE_SIZE >> 20} MiB")
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
    except SyntaxError:
        encoding = "utf-8-sig"
    return re.sub(r"\r\n?", "\n", data.decode(encoding, "backslashreplace"))


def _lexer(path: str, size: int) -> Lexer:
    language = _LANGUAGES.get(os.path.splitext(path)[1].lower(), "text")
    return get_lexer_by_name(language if size <= _MAX_COLOURED_SIZE else "text", stripnl=False)


@functools.cache
def _style_of(kind: Any) -> str:
    return next((_STYLES[one] for one in reversed(kind.split()) if one in _STYLES), "")


def _coloured(path: str, text: str) -> list[Pieces]:
    lines: list[Pieces] = [[]]
    for kind, piece in _lexer(path, len(text)).get_tokens(text):
        style = _style_of(kind)
        for at, part in enumerate(piece.split("\n")):
            lines += [[]] if at else []
            shown = part if part.isprintable() else "\t".join(map(printable, part.split("\t")))
            if lines[-1] and lines[-1][-1][0] == style:
                shown = lines[-1].pop()[1] + shown
            lines[-1] += [(style, shown)] if shown else []
    return lines[:-1]
