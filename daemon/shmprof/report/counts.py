"""The view of `shmprof show`: the busiest functions, as fields and as text."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from shmprof.languages.notes import notes_on
from shmprof.mapping.demangling import display_name, matches
from shmprof.mapping.last_runs import last_runs
from shmprof.mapping.listing import Functions
from shmprof.mapping.metric import Kind, gauge_values
from shmprof.mapping.remarks import label_of
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.text import printable
from shmprof.report.last_run import last_run_fields
from shmprof.report.processes import loss_lines
from shmprof.report.sections import Section, sections
from shmprof.report.table import table
from shmprof.system.times import period

_VALUES_SHOWN = 5


def summarise(
    snapshot: Snapshot, listings: Sequence[Functions], globs: Sequence[str], top: int | None
) -> dict[str, Any]:
    """With globs, list the functions that match, even if they never ran. Else those that ran."""
    series = []
    for one, functions in zip(snapshot.series, listings, strict=True):
        counts = _counts(functions)
        listed = [
            at
            for at, (name, count) in enumerate(zip(functions.names, counts, strict=True))
            if (matches(name, globs) if globs else count or functions.metric)
        ]
        times = last_runs(functions, one, snapshot.taken_at)[functions.numbers].tolist()
        series.append(
            one.source.to_fields()
            | {
                "build": one.layout.build,
                "build_id": one.layout.build_id,
                "binary": os.fsdecode(one.paths[-1]) if one.paths else None,
                "kind": functions.kind,
                "measure": functions.measure,
                "runs": one.runs,
                "since": one.since,
                "until": one.until or None,
                "functions_total": len(functions.counts),
                "functions_run": sum(map(bool, counts)),
                "functions_not_shown": len(listed[top:]) if top else 0,
                "functions": [
                    _describe(functions, at, counts[at]) | last_run_fields(times[at])
                    for at in listed[: top or None]
                ],
            }
        )
    losses = [loss.to_fields() for loss in snapshot.losses]
    return {
        "started_at": snapshot.started_at,
        "taken_at": snapshot.taken_at,
        "series": series,
        "losses": losses,
        "notes": notes_on(snapshot),
    }


def _counts(functions: Functions) -> Sequence[float]:
    """A listing has whole numbers, but a named counter may have a fraction."""
    metric = functions.metric
    if metric and metric.kind == Kind.COUNTER and metric.total != functions.counts[0]:
        return [float(metric.total)]
    return functions.counts


def _describe(functions: Functions, at: int, count: float) -> dict[str, Any]:
    sites = [
        vars(site) | {"values": [{"value": value, "count": count} for value, count in site.values]}
        for site in functions.sites(at)
    ]
    described = {
        "name": functions.names[at],
        "demangled": display_name(functions.names[at]),
        "count": count,
    }
    metric = functions.metric
    if metric and metric.levels:  # as text, because JSON has no infinity
        values = gauge_values(metric.mode, metric.levels)
        described["values"] = [{"pid": pid, "value": repr(number)} for pid, number in values]
    elif metric:  # as text, because a JSON number has only about 15 digits for most readers
        described["total"] = f"{metric.total:f}"
    return described | ({"sites": sites} if sites else {})


def count_lines(
    snapshot: Snapshot,
    listings: Sequence[Functions],
    summary: dict[str, Any],
    top: int | None = None,
) -> Iterator[str]:
    if snapshot.started_at:
        yield f"What ran in {period(*snapshot.period)}"
    yield from loss_lines(snapshot.losses)
    yield from (f"{label_of(note)}: {printable(note)}" for note in summary["notes"])
    for index, section in enumerate(sections(snapshot, listings, summary["series"], top)):
        if index or snapshot.losses or summary["notes"] or snapshot.started_at:
            yield ""
        yield from _section_lines(section)


def _section_lines(section: Section) -> Iterator[str]:
    yield printable(section.title)
    yield from map(printable, section.about)
    if section.rows:
        heading, *lines = table(section.columns, [row.cells for row in section.rows], right={0})
        yield f"  {heading}"
        indent = " " * (4 + heading.index(section.columns[1]))
        for row, line in zip(section.rows, lines, strict=True):
            yield f"  {line}"
            for site in row.sites:
                yield from (indent + text for text in _site_lines(site))
    if section.not_shown:
        yield f"  and {section.not_shown} more (--top 0 shows all)"


def _site_lines(site: dict[str, Any]) -> Iterator[str]:
    estimate = f", estimated: each count may be up to {site['error']} higher" * bool(site["error"])
    yield f"{site['kind']} site {site['number']}, ran {site['total']} times{estimate}"
    for value in site["values"][:_VALUES_SHOWN]:
        label = (
            "(unknown)" if value["value"] is None else printable(display_name(str(value["value"])))
        )
        yield f"  {value['count']:>{len(str(site['total']))}}  {label}"
    if more := len(site["values"][_VALUES_SHOWN:]):
        yield f"  and {more} more (--json shows all)"
