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

# For as long as a process runs, these go on costing counts.
GOING_ON = {LossKind.DAMAGED, LossKind.UNRECOVERED, LossKind.UNDELIVERED, LossKind.DROPPED}
GOING_ON |= {LossKind.DIVERTED, LossKind.SHARED}


def subtract(later: Snapshot, earlier: Snapshot) -> Snapshot:
    """A file does not say which processes are running, so any loss that may be going on is kept."""
    if later.taken_at < earlier.taken_at:
        raise ShmprofError(
            "the snapshot to subtract was taken after the other", "Name the later one first."
        )
    past = [loss for loss in earlier.losses if loss.kind not in GOING_ON]
    losses = losses_since(later.losses, past)
    before = {series.key: series for series in earlier.series}
    period = (earlier.taken_at, later.taken_at)
    series = list(series_since((one.copy() for one in later.series), before, period, losses))
    return Snapshot.of(series, later.manifests, losses, later.taken_at, earlier.taken_at)


def series_since(
    later: Iterable[Series],
    earlier: Mapping[SeriesKey, Series],
    period: tuple[float, float],
    losses: list[Loss],
) -> Iterator[Series]:
    """
    Changes the later series. One whose epoch has ended is kept whole, and adds to `losses`. Each
    gets an epoch for this period, so that adding up different periods is no repeat.
    """
    ended = set(earlier)
    for series in later:
        if series.key in ended and (before := earlier[series.key]).epoch == series.epoch:
            ended.remove(series.key)
            series.subtract(before)
        series.epoch = random.Random(f"{series.epoch} {period}").randrange(EPOCH_LIMIT)
        yield series
    losses += [
        Loss(source, LossKind.FORGOTTEN, period[1]) for source in {key.source for key in ended}
    ]


def advance(baseline: Series | None, now: Series) -> tuple[Series, Series]:
    """
    What `now` has beyond the baseline, and the next baseline. That is the sum of all changes so
    far, so a count that dips and comes back is not handed out again. Changes `baseline`.
    """
    change = now.copy()  # its words may be a view of counters that are still running
    if baseline is None:
        return change, change
    # Tables and samples drop entries as they fill, so theirs is the reading itself.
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
    """Those are lifetime totals, so a period keeps only the fact that there was a fork."""
    if INHERITED in series.segments and series.segments.pop(INHERITED).any():
        series.segments[INHERITED] = np.zeros(series.layout.words, np.uint64)


def losses_since(later: Iterable[Loss], earlier: Iterable[Loss]) -> list[Loss]:
    before = {(loss.source, loss.kind): loss.times for loss in combine_losses(earlier)}
    return [
        replace(loss, times=times)
        for loss in combine_losses(later)
        if (times := loss.times - before.get((loss.source, loss.kind), 0)) > 0
    ]
