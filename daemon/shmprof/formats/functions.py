"""Counts by function, and named counters, whatever the language."""

from collections.abc import Sequence
from dataclasses import replace

from shmprof.languages.table import by_language, counts_code
from shmprof.mapping.finder import Finder
from shmprof.mapping.listing import Functions
from shmprof.mapping.metric import Metric
from shmprof.mapping.remarks import LeftOut, Remarks, some_of, unreadable
from shmprof.profile.levels import Flaw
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
    _remark_on_gauges(metrics, remarks)
    return metrics


def _remark_on_gauges(metrics: list[Metric], remarks: Remarks) -> None:
    def having(flaw: Flaw) -> str:
        names = {one.name for one in metrics if one.levels and one.levels.flaw == flaw}
        return some_of(sorted(names))

    if names := having(Flaw.PERIOD):
        remarks.notes.append(
            "gauges are left out of a window, a difference and a store, since they have no value "
            f"for a period: {names}. Export them from the daemon or a whole snapshot."
        )
    if names := having(Flaw.FORGOTTEN):
        remarks.gaps.append(
            f"gauges may show the value of a forked child that ended before a forget: {names}. "
            "Forget them again when its parent has ended."
        )
    if names := having(Flaw.OLD_RELEASE):
        remarks.gaps.append(
            LeftOut(
                f"the values of gauges that an earlier release of shmprof has handled: {names}. "
                "Upgrade the daemon, and forget them."
            )
        )
