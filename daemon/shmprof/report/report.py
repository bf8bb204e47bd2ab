"""What `shmprof report` shows, apart from how."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shmprof.analysis.watch import Watch
from shmprof.mapping import coverage
from shmprof.mapping.conventions import StockTotal
from shmprof.mapping.demangling import demangle, split_file
from shmprof.mapping.remarks import Remarks
from shmprof.mapping.totals import Share, Summary
from shmprof.profile.snapshot import Snapshot
from shmprof.report.last_run import last_run_fields


class Heading(NamedTuple):
    """What stands at the top of every report."""

    period: tuple[float, float]
    is_window: bool
    sources: list[str]
    remarks: Remarks

    @classmethod
    def of(cls, snapshot: Snapshot, remarks: Remarks) -> "Heading":
        sources = sorted({str(series.source) for series in snapshot.series})
        return cls(snapshot.period, snapshot.started_at is not None, sources, remarks)

    def to_fields(self) -> dict[str, Any]:
        times = dict(zip(("started_at", "taken_at"), self.period, strict=True))
        said = {"losses": self.remarks.gaps, "notes": self.remarks.notes}
        return times | {"sources": self.sources} | said


class File(NamedTuple):
    """`name` is its path from the report's root."""

    path: str
    name: str
    counts: coverage.FileCoverage
    summary: Summary

    def functions(self) -> Iterator["Function"]:
        """A static function in a header is one, however many files include it."""
        groups: dict[tuple[int, str], list[coverage.Function]] = {}
        for one in self.counts.function_rows:
            groups.setdefault((one.line, demangle(one.symbol)), []).append(one)
        return map(self.function, groups.values())

    def function(self, copies: Sequence[coverage.Function]) -> "Function":
        line, symbol, last_line, calls, has_run, *_ = copies[-1]
        for one in copies[:-1]:
            calls, has_run = calls + one.calls, has_run or one.has_run
        is_unknown = not has_run and line in self.counts.unknown
        names = demangle(symbol), split_file(symbol)[1]
        last_run = max(one.last_run for one in copies)
        return Function(self, line, *names, calls, is_unknown, has_run, last_line, last_run)


class Function(NamedTuple):
    """With `is_unknown`, it may have run before its process attached. `last_run` is a stamp."""

    file: File
    line: int
    name: str
    symbol: str
    calls: int
    is_unknown: bool
    has_run: bool
    last_line: int
    last_run: int

    @property
    def lines(self) -> int:
        """How many of its lines have code."""
        start, end = self.file.counts.line_rows[:, 0].searchsorted([self.line, self.last_line + 1])
        return max(int(end - start), 1)

    @property
    def calls_text(self) -> str:
        is_mark = self.has_run and not (self.calls and self.file.counts.is_counted)
        return "unknown" if self.is_unknown else "ran" if is_mark else str(self.calls)

    def to_fields(self) -> dict[str, Any]:
        place = {
            "path": self.file.path,
            "line": self.line,
            "name": self.name,
            "symbol": self.symbol,
        }
        counts = {"calls": self.calls, "is_counted": self.file.counts.is_counted}
        return (
            place
            | counts
            | {"is_unknown": self.is_unknown, "lines": self.lines}
            | last_run_fields(self.last_run)
        )


@dataclass(frozen=True)
class Report:
    """One on what has never run has its `watch`, and the functions of which that is `undecided`."""

    heading: Heading
    root: str
    files: list[File]
    total: Summary
    watch: Watch | None = None
    undecided: Sequence[Function] = ()
    stock_totals: Mapping[str, StockTotal] = field(default_factory=dict)

    @classmethod
    def of(cls, snapshot: Snapshot, counts: coverage.Coverage, remarks: Remarks) -> "Report":
        files = [
            File(path, counts.name_of(path), one, Summary.of(one)) for path, one in counts.items()
        ]
        total = Summary.sum(file.summary for file in files)
        return cls(Heading.of(snapshot, remarks), counts.root, files, total)

    @property
    def columns(self) -> tuple[str, ...]:
        """The parts of a summary that are shown. Few builds have conditions."""
        return Summary._fields if self.total.conditions.found else Summary._fields[:-1]

    @functools.cached_property
    def unknown_lines(self) -> int:
        return sum(len(file.counts.unknown) for file in self.files)

    def functions(self) -> Iterator[Function]:
        return (function for file in self.files for function in file.functions())

    def to_fields(self, functions: Sequence[Function] | None) -> dict[str, Any]:
        def figures(share: Share) -> dict[str, Any]:
            return share._asdict() | {"percent": share.percent}

        def shares(summary: Summary) -> dict[str, Any]:
            return dict(zip(summary._fields, map(figures, summary), strict=True))

        fields = self.heading.to_fields() | {"total": shares(self.total)}
        if totals := self.stock_totals:
            fields["stock_totals"] = {name: figures(one.share) for name, one in totals.items()}
        fields["files"] = [
            {"path": file.path, **shares(file.summary), "unknown_lines": len(file.counts.unknown)}
            for file in self.files
        ]
        if functions is not None:
            fields["functions"] = [function.to_fields() for function in functions]
        if watch := self.watch:
            times = {"since": watch.since, "started_at": watch.start, "ended_at": watch.end}
            fields["watch"] = times | {"hosts": watch.hosts or None}
            fields["unknown_functions"] = [function.to_fields() for function in self.undecided]
        return fields
