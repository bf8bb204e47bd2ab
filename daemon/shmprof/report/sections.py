"""
The sections of `shmprof show`. A binary has one. A program's Python files share one, and so do its
named counters, since each of those is a series.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shmprof.formats.listing import UNREADABLE
from shmprof.formats.metrics import module as metrics
from shmprof.formats.python import module as python
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.source import Source


class Row(NamedTuple):
    """The first cell is a figure, and the second a name."""

    cells: list[str]
    sites: Sequence[dict[str, Any]] = ()


@dataclass(frozen=True)
class Section:
    title: str
    about: str
    columns: list[str]
    rows: list[Row]
    not_shown: int


class _Part(NamedTuple):
    series: Series
    summary: dict[str, Any]


def sections(
    snapshot: Snapshot, summaries: Sequence[dict[str, Any]], top: int | None
) -> Iterator[Section]:
    """`summaries` has one for each series. What cannot be read says so in a section of its own."""
    shared = {python.FORMAT: _python_files, metrics.FORMAT: _named_counters}
    groups: defaultdict[tuple[Source, str], list[_Part]] = defaultdict(list)
    for series, summary in zip(snapshot.series, summaries, strict=True):
        is_shared = series.layout.format in shared and not summary["kind"].startswith(UNREADABLE)
        groups[series.source, series.layout.format * is_shared].append(_Part(series, summary))
    for (_, format), parts in sorted(groups.items(), key=lambda group: group[0]):
        if format:
            yield shared[format](snapshot, parts, top or None)
        else:
            yield from (_binary(snapshot, part) for part in parts)


def _binary(snapshot: Snapshot, part: _Part) -> Section:
    series, summary = part
    about = [f"build {summary['build'][:12]}", summary["kind"], _processes(snapshot, series.runs)]
    return Section(
        f"{series.source}  {summary['binary'] or ''}",
        ", ".join([*about, _functions_ran([part])]),
        [summary["measure"].upper(), "FUNCTION"],
        [
            Row([str(one["count"]), one["demangled"]], one.get("sites", ()))
            for one in summary["functions"]
        ],
        summary["functions_not_shown"],
    )


def _python_files(snapshot: Snapshot, parts: list[_Part], top: int | None) -> Section:
    files: list[tuple[str, _Part]] = []
    interpreters: list[Series] = []
    versions = set()
    for part in parts:
        module = python.decode(part.series, snapshot.manifests[part.series.layout.build])
        versions.add(f"Python {module.python}")
        if isinstance(module, python.SourceFile):
            files.append((module.path, part))
        else:
            interpreters.append(part.series)
    builds = Counter(path for path, _ in files)
    root = os.path.commonpath([os.path.dirname(path) for path in builds]) if builds else ""
    is_counted = any(part.summary["measure"] == "calls" for _, part in files)
    ranked = []
    for path, (_, summary) in files:
        file = os.path.relpath(path, root) + f" (build {summary['build'][:12]})" * (
            builds[path] > 1
        )
        for one in summary["functions"]:
            is_mark = is_counted and summary["measure"] == "ran" and one["count"]
            cells = ["ran" if is_mark else str(one["count"]), one["demangled"], file]
            ranked.append((-one["count"], file, one["demangled"], Row(cells)))
    rows = [row for *_, row in sorted(ranked)]
    runs = sum(one.runs for one in interpreters) or max(part.series.runs for part in parts)
    about = [_several(len(builds), "file", "files"), *sorted(versions), _processes(snapshot, runs)]
    return Section(
        f"{parts[0].series.source}  {root}",
        ", ".join([*about, _functions_ran(parts)]),
        ["CALLS" if is_counted else "RAN", "FUNCTION", "FILE"],
        rows[:top],
        len(rows) - len(rows[:top]) + sum(part.summary["functions_not_shown"] for part in parts),
    )


def _named_counters(snapshot: Snapshot, parts: list[_Part], top: int | None) -> Section:
    listed = [
        metrics.decode(series, snapshot.manifests[series.layout.build])
        for series, summary in parts
        if summary["functions"]
    ]
    listed.sort(key=lambda one: (-(sum(one.buckets) if one.bounds else one.total), str(one)))
    rows = [
        Row([str(sum(one.buckets)), f"{one} (observations, which add up to {one.total:f})"])
        if one.bounds
        else Row([f"{one.total:f}", str(one)])
        for one in listed[:top]
    ]
    about = _several(len(parts), "named counter", "named counters")
    title = str(parts[0].series.source)
    return Section(title, about, ["COUNT", "NAME"], rows, len(listed) - len(rows))


def _processes(snapshot: Snapshot, runs: int) -> str:
    new = "new " * bool(snapshot.started_at)
    return _several(runs, f"{new}process", f"{new}processes")


def _functions_ran(parts: list[_Part]) -> str:
    ran = sum(part.summary["functions_run"] for part in parts)
    return f"{ran} of {sum(part.summary['functions_total'] for part in parts)} functions ran"


def _several(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"
