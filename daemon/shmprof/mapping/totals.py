"""How much of a file has run. Every view and every format takes its totals from here."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from shmprof.mapping.coverage import FileCoverage, Rows
from shmprof.mapping.identity import definitions


class Share(NamedTuple):
    hit: int = 0
    found: int = 0

    @classmethod
    def of(cls, counts: Iterable[int]) -> "Share":
        listed = list(counts)
        return cls(sum(map(bool, listed)), len(listed))

    @classmethod
    def of_rows(cls, rows: Rows) -> "Share":
        return cls(int(np.count_nonzero(rows[:, -1])), len(rows))

    @property
    def percent(self) -> float | None:
        return 100 * self.hit / self.found if self.found else None

    def __str__(self) -> str:
        """Rounded down, so that only all is 100%."""
        return f"{1000 * self.hit // self.found / 10:.1f}%" if self.found else "-"


class Summary(NamedTuple):
    """`conditions` are those of MC/DC."""

    lines: Share = Share()
    functions: Share = Share()
    branches: Share = Share()
    conditions: Share = Share()

    @classmethod
    def of(cls, file: FileCoverage) -> "Summary":
        """The instances of a template are one function, which has run if any part of one has."""
        functions = file.function_rows
        ran = [one.has_run for one in functions]
        if len({one.line for one in functions}) < len(functions):
            ran = [any(one.has_run for one in group) for group in definitions(functions)]
        tables = map(Share.of_rows, (file.branch_rows, file.condition_rows))
        return cls(Share.of_rows(file.line_rows), Share.of(ran), *tables)

    @classmethod
    def sum(cls, parts: Iterable["Summary"]) -> "Summary":
        columns = zip(cls(), *parts, strict=True)
        return cls(*(Share(*map(sum, zip(*shares, strict=True))) for shares in columns))


def counts_by_line(rows: Rows) -> dict[int, list[int]]:
    """Those of a file's branches or conditions."""
    counts: dict[int, list[int]] = {}
    for line, count in rows[:, [0, -1]].tolist():
        counts.setdefault(line, []).append(count)
    return counts
