"""The model in the middle: merged counts by series, their manifests, and the known losses."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from shmprof.profile.series import EPOCH_LIMIT, Series, Totals
from shmprof.protocol.losses import Loss, combine_losses
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.source import Selector


@dataclass(frozen=True)
class Snapshot:
    """
    Immutable, down to its arrays. `manifests` is keyed by build. With `started_at`, it has only
    what ran from then on.
    """

    series: tuple[Series, ...]
    manifests: Mapping[str, Manifest]
    losses: tuple[Loss, ...]
    taken_at: float
    started_at: float | None = None

    @classmethod
    def of(
        cls,
        series: Iterable[Series],
        manifests: Mapping[str, Manifest],
        losses: Iterable[Loss],
        taken_at: float,
        started_at: float | None = None,
    ) -> "Snapshot":
        """Freeze the series, put them in order, and keep the manifests that they need."""
        ordered = tuple(sorted(series, key=lambda one: one.key))
        for one in ordered:
            for words in one.segments.values():
                words.flags.writeable = False
        needed = {one.layout.build: manifests[one.layout.build] for one in ordered}
        return cls(ordered, needed, tuple(combine_losses(losses)), taken_at, started_at)

    @property
    def period(self) -> tuple[float, float]:
        """From when to when it has observed."""
        first_attach = min((one.since for one in self.series), default=self.taken_at)
        return self.started_at or first_attach, self.taken_at

    def select(self, selector: Selector) -> "Snapshot":
        """A loss belongs to no build, so selecting by build keeps all of its source's."""
        series = [
            one
            for one in self.series
            if selector.matches_source(one.source) and selector.matches_build(one.layout)
        ]
        losses = [loss for loss in self.losses if selector.matches_source(loss.source)]
        return Snapshot.of(series, self.manifests, losses, self.taken_at, self.started_at)

    def by_build(self) -> list[Series]:
        """The series of each build added up, under the source of the first."""
        groups: dict[str, list[Series]] = {}
        for one in self.series:
            groups.setdefault(one.layout.build, []).append(one)
        totals = []
        for first, *others in groups.values():
            totals.append(first.copy() if others else first)
            for other in others:
                totals[-1].add(other)
        return totals


def merge(snapshots: Iterable[Snapshot]) -> Snapshot:
    """
    Add snapshots up, holding one at a time. Epochs add up too, so merges of the same daemons'
    series have the same epoch, whatever their order.
    """
    totals = Totals()
    manifests: dict[str, Manifest] = {}
    losses: list[Loss] = []
    taken_at, starts = 0.0, []
    for snapshot in snapshots:
        for series in snapshot.series:
            if total := totals.get(series.key):
                total.add(series)
                total.epoch = (total.epoch + series.epoch) % EPOCH_LIMIT
            else:
                totals.absorb(series.copy())
        manifests = {**snapshot.manifests, **manifests}
        losses += snapshot.losses
        taken_at = max(taken_at, snapshot.taken_at)
        starts += [snapshot.started_at] if snapshot.started_at else []
    return Snapshot.of(totals.values(), manifests, losses, taken_at, min(starts, default=None))
