"""What `shmprof report` shows, apart from how."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shmprof.formats.demangling import demangle, split_file
from shmprof.formats.lines import FileLines, Lines
from shmprof.formats.remarks import Remarks
from shmprof.formats.totals import Summary, common_root
from shmprof.profile.snapshot import Snapshot


class Heading(NamedTuple):
    """What stands at the top of every report."""

    period: tuple[float, float]
    is_window: bool
    last_attach: float
    sources: list[str]
    remarks: Remarks

    @classmethod
    def of(cls, snapshot: Snapshot, remarks: Remarks) -> "Heading":
        sources = sorted({str(series.source) for series in snapshot.series})
        last_attach = max(series.since for series in snapshot.series)
        return cls(snapshot.period, snapshot.started_at is not None, last_attach, sources, remarks)

    def to_fields(self) -> dict[str, Any]:
        times = dict(zip(("started_at", "taken_at"), self.period, strict=True))
        said = {"losses": self.remarks.gaps, "notes": self.remarks.notes}
        return times | {"sources": self.sources} | said


class File(NamedTuple):
    """`name` is its path from the report's root."""

    path: str
    name: str
    counts: FileLines
    summary: Summary

    def functions(self) -> Iterator["Function"]:
        """A static function in a header is one, however many files include it."""
        calls: Counter[tuple[int, str]] = Counter()
        symbols = {}
        for (line, symbol), count in sorted(self.counts.functions.items()):
            calls[line, demangle(symbol)] += count
            symbols[line, demangle(symbol)] = split_file(symbol)[1]
        for (line, name), count in calls.items():
            is_unknown = not count and line in self.counts.unknown
            yield Function(self, line, name, symbols[line, name], count, is_unknown)


class Function(NamedTuple):
    """With `is_unknown`, it may have run before its process attached."""

    file: File
    line: int
    name: str
    symbol: str
    calls: int
    is_unknown: bool

    @property
    def calls_text(self) -> str:
        is_mark = self.calls and not self.file.counts.is_counted
        return "unknown" if self.is_unknown else "ran" if is_mark else str(self.calls)

    def to_fields(self) -> dict[str, Any]:
        place = {
            "path": self.file.path,
            "line": self.line,
            "name": self.name,
            "symbol": self.symbol,
        }
        counts = {"calls": self.calls, "is_counted": self.file.counts.is_counted}
        return place | counts | {"is_unknown": self.is_unknown}


@dataclass(frozen=True)
class Coverage:
    heading: Heading
    root: str
    files: list[File]
    total: Summary

    @classmethod
    def of(cls, snapshot: Snapshot, lines: Lines, remarks: Remarks) -> "Coverage":
        root = common_root(lines)
        files = [
            File(path, os.path.relpath(path, root), lines[path], Summary.of(lines[path]))
            for path in sorted(lines)
        ]
        total = Summary.sum(file.summary for file in files)
        return cls(Heading.of(snapshot, remarks), root, files, total)

    @property
    def unknown_lines(self) -> int:
        return sum(len(file.counts.unknown) for file in self.files)

    def functions(self) -> Iterator[Function]:
        return (function for file in self.files for function in file.functions())

    def to_fields(self, functions: Sequence[Function] | None) -> dict[str, Any]:
        def shares(summary: Summary) -> dict[str, Any]:
            pairs = zip(summary._fields, summary, strict=True)
            return {what: one._asdict() | {"percent": one.percent} for what, one in pairs}

        fields = self.heading.to_fields() | {"total": shares(self.total)}
        fields["files"] = [
            {"path": file.path, **shares(file.summary), "unknown_lines": len(file.counts.unknown)}
            for file in self.files
        ]
        if functions is not None:
            fields["functions"] = [function.to_fields() for function in functions]
        return fields
