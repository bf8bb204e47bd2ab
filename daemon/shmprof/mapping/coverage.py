"""Counts by file, function, line and branch, whatever the language. Every view is made from it."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shmprof.mapping.arms import join_arms
from shmprof.profile.arrays import run_starts

# A table of numbers. The last column is a count, and the others are its key.
Rows = NDArray[np.int64]


def as_rows(rows: Iterable[Sequence[int]], width: int) -> Rows:
    return np.array(list(rows), np.int64).reshape(-1, width)


_NO_LINES, _NO_BRANCHES, _NO_ARMS = as_rows((), 2), as_rows((), 4), as_rows((), 3)


def add_up(rows: Rows) -> Rows:
    """One row for each key, in order."""
    if len(rows) < 2:
        return rows
    rows = rows[np.lexsort(rows[:, -2::-1].T)]
    firsts = np.flatnonzero(np.append(True, (rows[1:, :-1] != rows[:-1, :-1]).any(axis=1)))
    totals = rows[firsts]
    totals[:, -1] = np.maximum(np.add.reduceat(rows[:, -1], firsts), 0)
    return totals


def by_first_column(rows: Rows) -> dict[int, Rows]:
    """The rows must be in order. Each part lacks that column."""
    bounds = [*run_starts(rows[:, 0]).tolist(), len(rows)]
    return {int(rows[at, 0]): rows[at:end, 1:] for at, end in itertools.pairwise(bounds)}


class Function(NamedTuple):
    """
    In a window, or in a forked child, a function can have run without a call. `last_run` is a
    stamp, if times were asked for. It covers the function's runs in other releases too. `head` is
    the line that names it, where that is known to be above its first `line` of code.
    """

    line: int
    symbol: str
    last_line: int
    calls: int
    has_run: bool
    last_run: int = 0
    head: int = 0


def add_functions(functions: Iterable[Function]) -> list[Function]:
    """One for each line and symbol, in order."""
    totals: list[Function] = []
    for one in sorted(functions):
        if totals and totals[-1][:2] == one[:2]:
            other = totals.pop()
            calls, has_run = one.calls + other.calls, one.has_run or other.has_run
            last_run = max(one.last_run, other.last_run)
            totals.append(Function(*one[:3], calls, has_run, last_run, one.head))
        else:
            totals.append(one)
    return totals


@dataclass(frozen=True, eq=False)
class FileCoverage:
    """
    One version of one source file. Each table is in order and has a key once: `line_rows` by line,
    `branch_rows` by line, block and number, and `condition_rows` by line, decision and condition.
    A condition's count says whether MC/DC has shown that it decides the outcome alone.
    `arm_rows` say what the branches are, as arms.py describes.

    `unknown` lines may have run before an attach and have not since, so the tables lack them.
    Unless `is_counted`, a 1 only says that something ran. `wrapped` counts came out below zero, and
    are given as 0. `text` is what was compiled, and `problem` is what a reader of it should know.
    """

    line_rows: Rows = field(default_factory=lambda: _NO_LINES)
    branch_rows: Rows = field(default_factory=lambda: _NO_BRANCHES)
    function_rows: Sequence[Function] = ()
    condition_rows: Rows = field(default_factory=lambda: _NO_BRANCHES)
    unknown: frozenset[int] = frozenset()
    is_counted: bool = True
    wrapped: int = 0
    text: bytes | None = field(default=None, repr=False)
    problem: str = ""
    arm_rows: Rows = field(default_factory=lambda: _NO_ARMS, repr=False)

    @functools.cached_property
    def lines(self) -> Counter[int]:
        return Counter(dict(self.line_rows.tolist()))

    @functools.cached_property
    def functions(self) -> Counter[tuple[int, str]]:
        return Counter({(one.line, one.symbol): one.calls for one in self.function_rows})

    @functools.cached_property
    def branches(self) -> Counter[tuple[int, int, int]]:
        return Counter({tuple(row[:3]): row[3] for row in self.branch_rows.tolist()})

    __hash__ = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        views = ("lines", "functions", "branches", "unknown", "is_counted")
        return all(getattr(self, name) == getattr(other, name, None) for name in views)

    @classmethod
    def sum(cls, parts: Sequence["FileCoverage"]) -> "FileCoverage":
        """The parts must be of one text."""
        if len(parts) == 1:
            return parts[0]
        lines = add_up(np.concatenate([one.line_rows for one in parts]))
        unknown = frozenset().union(*(one.unknown for one in parts))
        unknown -= frozenset(lines[lines[:, 1] > 0, 0].tolist() if unknown else ())
        total = cls(
            lines,
            add_up(np.concatenate([one.branch_rows for one in parts])),
            add_functions(function for one in parts for function in one.function_rows),
            add_up(np.concatenate([one.condition_rows for one in parts])),
            unknown,
            wrapped=sum(one.wrapped for one in parts),
            arm_rows=join_arms([one.arm_rows for one in parts]),
        )
        if unknown:
            total = replace(total.without(list(unknown)), function_rows=total.function_rows)
        return total if all(one.is_counted for one in parts) else total.as_marks()

    def as_marks(self) -> "FileCoverage":
        def marks(rows: Rows) -> Rows:
            return np.column_stack([rows[:, :-1], np.minimum(rows[:, -1], 1)])

        return replace(
            self,
            line_rows=marks(self.line_rows),
            branch_rows=marks(self.branch_rows),
            function_rows=[one._replace(calls=min(one.calls, 1)) for one in self.function_rows],
            is_counted=False,
        )

    def without(self, lines: Sequence[int], branch_lines: Sequence[int] = ()) -> "FileCoverage":
        """Without all that is on `lines`, and without the branches on `branch_lines`."""
        gone, both = set(lines), [*lines, *branch_lines]
        return replace(
            self,
            line_rows=self.line_rows[~np.isin(self.line_rows[:, 0], lines)],
            branch_rows=self.branch_rows[~np.isin(self.branch_rows[:, 0], both)],
            function_rows=[one for one in self.function_rows if one.line not in gone],
            condition_rows=self.condition_rows[~np.isin(self.condition_rows[:, 0], both)],
        )

    def within(self, line_count: int) -> "FileCoverage":
        """A compiler can let a range reach past the end of an included file."""
        numbers = self.line_rows[:, 0]
        if not len(numbers) or numbers[-1] <= line_count:
            return self
        return self.without(numbers[numbers > line_count].tolist())


class Coverage(dict[str, FileCoverage]):
    """By source path. Views name the files under `root` by their paths from there."""

    def __init__(self, files: Mapping[str, FileCoverage], root: str) -> None:
        super().__init__(files)
        self.root = root

    def name_of(self, path: str) -> str:
        return path.removeprefix(self.root.rstrip("/") + "/")
