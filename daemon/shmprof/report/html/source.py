"""A source file's lines, each with its colours and its counts."""

import io
import math
import os
import re
import tokenize
from typing import Any, NamedTuple

from shmprof.formats.totals import Share, branches_by_line
from shmprof.report.coverage import File
from shmprof.report.html.syntax import Pieces, coloured

_MAX_SOURCE_SIZE = 16 << 20
_HEATS = 6


class Line(NamedTuple):
    """`state` is `hit`, `missed`, `unknown` or empty."""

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
        texts, problem = dict(enumerate(coloured(file.path, _read(file.path)), 1)), ""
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
    return 1 + round((_HEATS - 1) * math.log(count) / math.log(max(hottest, 100)))


def _read(path: str) -> str:
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError("it is not a file")
    with open(path, "rb") as file:
        data = file.read(_MAX_SOURCE_SIZE + 1)
    if len(data) > _MAX_SOURCE_SIZE:
        raise ValueError(f"it has more than {_MAX_SOURCE_SIZE >> 20} MiB")
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
    except SyntaxError:
        encoding = "utf-8-sig"
    return re.sub(r"\r\n?", "\n", data.decode(encoding, "backslashreplace"))
