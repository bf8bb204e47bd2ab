"""Where a source file has code, going by its text alone."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from shmprof.mapping.coverage import FileCoverage, Function, as_rows
from shmprof.mapping.markers import apply_markers


class Code(NamedTuple):
    """
    `lines` have code that could run. `statements` gives a line those whose count can stand for
    its own, such as those of its statement. A compiler counts some line in each of the `blocks`,
    unless it leaves out the whole block.
    """

    lines: Collection[int]
    statements: Mapping[int, range] = {}
    blocks: Sequence[range] = ()


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1]


def unmarked(lines: Iterable[int], bodies: Iterable[range], marked: bytes) -> set[int]:
    """The lines that no marker in the text `marked` excludes."""
    rows = as_rows(((at, 0) for at in sorted(lines)), 2)
    functions = [Function(body.start, "", body[-1], 0, False) for body in bodies]
    return set(apply_markers(FileCoverage(rows, function_rows=functions), marked)[0].lines)
