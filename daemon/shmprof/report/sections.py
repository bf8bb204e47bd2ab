"""
The sections of `shmprof show`. A binary has one. A program's script files share one, and so do its
named counters, since each of those is a series.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shmprof.mapping.build_map import Release
from shmprof.mapping.listing import Functions
from shmprof.mapping.metric import Metric, gauge_values
from shmprof.mapping.remarks import describe_builds, lifetime_of
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.source import Source
from shmprof.report.last_run import last_run_text

_BUILDS_SHOWN = 3


class Row(NamedTuple):
    """The first cell is a figure, and the second a name."""

    cells: list[str]
    sites: Sequence[dict[str, Any]] = ()


@dataclass(frozen=True)
class Section:
    title: str
    about: list[str]
    columns: list[str]
    rows: list[Row]
    not_shown: int


class _Part(NamedTuple):
    series: Series
    functions: Functions
    summary: dict[str, Any]


def sections(
    snapshot: Snapshot,
    listings: Sequence[Functions],
    summaries: Sequence[dict[str, Any]],
    top: int | None,
) -> Iterator[Section]:
    """
    There is a listing and a summary for each series. A program's builds come newest first, and
    unless all is to be shown, only the first few have a section.
    """
    groups: defaultdict[tuple[Source, str, str], list[_Part]] = defaultdict(list)
    for part in map(_Part, snapshot.series, listings, summaries):
        series = part.series
        is_shared = part.functions.runtime or part.functions.metric
        kind = (series.layout.format, "") if is_shared else ("", Release.of(series).program)
        groups[series.source, *kind].append(part)
    for (_, is_shared_kind, _), parts in sorted(groups.items(), key=lambda group: group[0]):
        if is_shared_kind:
            yield (_scripts if parts[0].functions.runtime else _named)(snapshot, parts, top or None)
            continue
        parts.sort(key=lambda part: -part.series.since)
        shown = parts[:_BUILDS_SHOWN] if top else parts
        yield from (_binary(snapshot, part) for part in shown)
        if older := [part.series for part in parts[len(shown) :]]:
            about = f"not shown: {describe_builds(older)}. --build shows one, and --top 0 all"
            yield Section(f"{older[0].source}  {len(older)} older builds", [about], [], [], 0)


def _binary(snapshot: Snapshot, part: _Part) -> Section:
    series, _, summary = part
    about = [f"build {summary['build'][:12]}", summary["kind"], _processes(snapshot, series.runs)]
    return Section(
        f"{series.source}  {summary['binary'] or ''}",
        [", ".join([*about, _functions_ran([part])]), f"ran {lifetime_of(series)}"],
        [summary["measure"].upper(), "FUNCTION", "LAST RUN"],
        [
            Row([str(one["count"]), one["demangled"], _last_run(one)], one.get("sites", ()))
            for one in summary["functions"]
        ],
        summary["functions_not_shown"],
    )


def _scripts(snapshot: Snapshot, parts: list[_Part], top: int | None) -> Section:
    files = [(part.functions.file, part) for part in parts if part.functions.file]
    interpreters = [part.series for part in parts if not part.functions.file]
    versions = {part.functions.runtime for part in parts}
    builds = Counter(path for path, _ in files)
    root = os.path.commonpath([os.path.dirname(path) for path in builds]) if builds else ""
    is_counted = any(part.summary["measure"] == "calls" for _, part in files)
    ranked = []
    for path, (_, _, summary) in files:
        file = os.path.relpath(path, root) + f" (build {summary['build'][:12]})" * (
            builds[path] > 1
        )
        for one in summary["functions"]:
            is_mark = is_counted and summary["measure"] == "ran" and one["count"]
            cells = [
                "ran" if is_mark else str(one["count"]),
                one["demangled"],
                file,
                _last_run(one),
            ]
            ranked.append((-one["count"], file, one["demangled"], Row(cells)))
    rows = [row for *_, row in sorted(ranked)]
    runs = sum(one.runs for one in interpreters) or max(part.series.runs for part in parts)
    about = [_several(len(builds), "file", "files"), *sorted(versions), _processes(snapshot, runs)]
    return Section(
        f"{parts[0].series.source}  {root}",
        [", ".join([*about, _functions_ran(parts)])],
        ["CALLS" if is_counted else "RAN", "FUNCTION", "FILE", "LAST RUN"],
        rows[:top],
        len(rows) - len(rows[:top]) + sum(part.summary["functions_not_shown"] for part in parts),
    )


def _named(snapshot: Snapshot, parts: list[_Part], top: int | None) -> Section:
    listed = [one.metric for _, one, summary in parts if one.metric and summary["functions"]]
    listed.sort(key=lambda one: (-(sum(one.buckets) if one.buckets else one.total), str(one)))
    rows = list(map(_metric_row, listed[:top]))
    about = _several(len(parts), "named counter", "named counters")
    title = str(parts[0].series.source)
    return Section(title, [about], ["COUNT", "NAME"], rows, len(listed) - len(rows))


def _metric_row(one: Metric) -> Row:
    if one.levels:
        values = gauge_values(one.mode, one.levels)
        if len(values) == 1:
            return Row([f"{values[0][1]:.15g}", f"{one} (a gauge)"])
        has = f"a value for each of {len(values)} processes" if values else "no value"
        return Row(["-", f"{one} (a gauge, which has {has})"])
    if one.buckets:
        return Row([str(sum(one.buckets)), f"{one} (observations, which add up to {one.total:f})"])
    return Row([f"{one.total:f}", str(one)])


def _last_run(function: dict[str, Any]) -> str:
    return last_run_text(function["last_run"], function["last_run_is_bound"])


def _processes(snapshot: Snapshot, runs: int) -> str:
    new = "new " * bool(snapshot.started_at)
    return _several(runs, f"{new}process", f"{new}processes")


def _functions_ran(parts: list[_Part]) -> str:
    ran = sum(part.summary["functions_run"] for part in parts)
    return f"{ran} of {sum(part.summary['functions_total'] for part in parts)} functions ran"


def _several(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"
