"""Counts by function, and named counters, whatever the language."""

from collections.abc import Sequence
from dataclasses import replace

from shmprof.languages.table import by_language, counts_code
from shmprof.mapping.finder import Finder
from shmprof.mapping.listing import Functions
from shmprof.mapping.metric import Metric
from shmprof.mapping.remarks import LeftOut, Remarks, unreadable
from shmprof.profile.series import SeriesKey
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError

__all__ = ["list_functions"]


def list_functions(snapshot: Snapshot, binaries: Sequence[str] = ()) -> list[Functions]:
    """One for each series of the snapshot, in its order."""
    listed: dict[SeriesKey, Functions] = {}
    for _, language in by_language(snapshot, Finder(binaries)):
        for series in sorted(language.snapshot.series, key=lambda one: -one.since):
            try:
                listed[series.key] = language.functions(series)
            except ShmprofError as error:
                listed[series.key] = Functions.unreadable(error)
    return [listed[one.key] for one in snapshot.series]


def list_metrics(snapshot: Snapshot, remarks: Remarks) -> list[Metric]:
    metrics: list[Metric] = []
    named = tuple(one for one in snapshot.series if not counts_code(one))
    for _, language in by_language(replace(snapshot, series=named), Finder()):
        for series in language.snapshot.series:
            try:
                metrics += filter(None, [language.functions(series).metric])
            except ShmprofError as error:
                remarks.gaps.append(LeftOut(unreadable(series, error)))
    remarks.gaps += [
        f"{one.source}: {one.refused} amounts were too large or not a number, and the total of "
        f"{one} lacks them"
        for one in metrics
        if one.refused
    ]
    return metrics
