"""What ran between two readings."""

import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from shmprof.profile.arrays import Words
from shmprof.profile.series import EPOCH_LIMIT, Series, SeriesKey
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.losses import Loss, LossKind, combine_losses
from shmprof.protocol.manifest import INHERITED, TRACES, VALUES, Rule

__all__ = ["subtract"]

# These losses keep costing counts for as long as the process runs.
ONGOING = {LossKind.DAMAGED, LossKind.UNRECOVERED, LossKind.UNDELIVERED, LossKind.DROPPED}
ONGOING |= {LossKind.DIVERTED, LossKind.SHARED, LossKind.CROWDED, LossKind.UNMEASURED}


def subtract(later: Snapshot, earlier: Snapshot) -> Snapshot:
    """Return what ran between two snapshots. Any loss that may still be ongoing is kept."""
    if later.taken_at < earlier.taken_at:
        raise ShmprofError(
            "the snapshot to subtract was taken after the other", "Name the later one first."
        )
    past = [loss for loss in earlier.losses if loss.kind not in ONGOING]
    losses = losses_since(later.losses, past)
    before = {series.key: series for series in earlier.series}
    period = (earlier.taken_at, later.taken_at)
    series = list(series_since((one.copy() for one in later.series), before, period, losses))
    times = later.taken_at, earlier.taken_at
    return Snapshot.of(series, later.manifests, losses, *times, hosts=later.hosts)


def series_since(
    later: Iterable[Series],
    earlier: Mapping[SeriesKey, Series],
    period: tuple[float, float],
    losses: list[Loss],
) -> Iterator[Series]:
    """
    Subtract `earlier` from each later series in place. A series whose epoch changed was forgotten
    in between, so it is kept whole and a loss is added to `losses`. Each result gets an epoch
    derived from the period, so that merging different periods is not reported as a repeat.
    """
    ended = set(earlier)
    for series in later:
        if series.key in ended and (before := earlier[series.key]).epoch == series.epoch:
            ended.remove(series.key)
            series.subtract(before)
        series.drop_levels()
        series.epoch = random.Random(f"{series.epoch} {period}").randrange(EPOCH_LIMIT)
        yield series
    losses += [
        Loss(source, LossKind.FORGOTTEN, period[1]) for source in {key.source for key in ended}
    ]


def advance(baseline: Series | None, now: Series) -> tuple[Series, Series]:
    """
    Return what `now` has beyond the baseline, and the next baseline, which is updated in place. The
    baseline is the sum of all changes, so a count that dips and recovers is not sent twice.
    """
    change = now.copy()  # its words may be a view of counters that are still running
    change.drop_levels()
    if baseline is None:
        return change, change
    # Value tables and traces drop entries as they fill, so their baseline is the reading itself.
    bounded = {name: change.segments[name].copy() for name in {VALUES, TRACES} & {*change.segments}}
    # A later process can lower a "first", which subtraction would hide.
    firsts = {
        name: _lowered(change.segments[name], baseline.segments[name])
        for name, rule in now.layout.rules.items()
        if rule == Rule.FIRST
    }
    change.subtract(baseline)
    change.segments |= firsts
    baseline.add(change)
    baseline.segments |= bounded
    return change, baseline


def _lowered(now: Words, before: Words) -> Words:
    lowered: Words = now * ((before == 0) | (now < before))
    return lowered


def drop_inherited(series: Series) -> None:
    """Zero the counts inherited at forks, which are lifetime totals, but keep their segment."""
    if INHERITED in series.segments and series.segments.pop(INHERITED).any():
        series.segments[INHERITED] = np.zeros(series.layout.words, np.uint64)


def losses_since(later: Iterable[Loss], earlier: Iterable[Loss]) -> list[Loss]:
    before = {(loss.source, loss.kind): loss.times for loss in combine_losses(earlier)}
    return [
        replace(loss, times=times)
        for loss in combine_losses(later)
        if (times := loss.times - before.get((loss.source, loss.kind), 0)) > 0
    ]
