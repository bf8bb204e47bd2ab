"""A snapshot holds merged counts by series, their manifests, and the known losses."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from shmprof.profile.saved_window import SavedWindow, builds_of, narrow
from shmprof.profile.series import EPOCH_LIMIT, Series, Totals
from shmprof.profile.stamps import Stamps, stamp_all, stamp_at
from shmprof.protocol.losses import Loss, combine_losses
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.source import Selector

__all__ = ["Snapshot", "merge"]

# For each name of a process, the hosts that ran it, and when each last did.
Hosts = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Snapshot:
    """
    It is immutable, including its arrays, so any thread may read it. `manifests` is keyed by build.
    If `started_at` is set, it holds only what ran from then on. It has `windows` only if they were
    asked for.
    """

    series: tuple[Series, ...]
    manifests: Mapping[str, Manifest]
    losses: tuple[Loss, ...]
    taken_at: float
    started_at: float | None = None
    hosts: Hosts = field(default_factory=dict, kw_only=True)
    windows: tuple[SavedWindow, ...] = field(default=(), kw_only=True)

    @classmethod
    def of(
        cls,
        series: Iterable[Series],
        manifests: Mapping[str, Manifest],
        losses: Iterable[Loss],
        taken_at: float,
        started_at: float | None = None,
        *,
        hosts: Hosts | None = None,
        windows: Iterable[SavedWindow] = (),
    ) -> "Snapshot":
        """Freeze the series, put them in order, and keep the manifests that they need."""
        ordered = tuple(sorted(series, key=lambda one: one.key))
        for one in ordered:
            for words in one.segments.values():
                words.flags.writeable = False
        needed = {one.layout.build: manifests[one.layout.build] for one in ordered}
        windows = tuple(windows)
        needed |= {build: manifests[build] for build in sorted(builds_of(windows))}
        names = {one.source.name for one in ordered}
        hosts = {name: own for name, own in (hosts or {}).items() if name in names}
        known = tuple(combine_losses(losses))
        return cls(ordered, needed, known, taken_at, started_at, hosts=hosts, windows=windows)

    @property
    def period(self) -> tuple[float, float]:
        """The start and the end of the time that the snapshot covers."""
        by_name: dict[str, list[Series]] = {}
        for one in self.series:
            by_name.setdefault(one.source.name, []).append(one)
        start = min(map(self.watched_from, by_name.values()), default=self.taken_at)
        return self.started_at or start, self.taken_at

    def watched_from(self, series: Sequence[Series]) -> float:
        """The time from which it has all that these series have counted."""
        first_attach = min(one.since for one in series)
        return max(first_attach, self.started_at or 0.0, *(one.blind_until for one in series))

    def select(self, selector: Selector) -> "Snapshot":
        """Losses have no build, so selecting by build keeps all losses of the matching sources."""
        series = [
            one
            for one in self.series
            if selector.matches_source(one.source) and selector.matches_build(one.layout)
        ]
        losses = [loss for loss in self.losses if selector.matches_source(loss.source)]
        times = self.taken_at, self.started_at
        windows: Iterable[SavedWindow] = self.windows
        if replace(selector, window=None) != Selector():
            builds = {b for b, one in self.manifests.items() if selector.matches_build(one.layout)}
            windows = narrow(windows, selector.matches_source, builds.__contains__)
        return Snapshot.of(
            series, self.manifests, losses, *times, hosts=self.hosts, windows=windows
        )

    def of_window(self, saved: SavedWindow) -> "Snapshot":
        """What ran in one of its windows."""
        series = saved.series(lambda build: self.manifests[build].layout)
        times = saved.window.stopped_at or self.taken_at, saved.window.started_at
        return Snapshot.of(series, self.manifests, saved.losses(), *times)

    def by_build(self) -> list[Series]:
        """Add up the series of each build. A sum takes the source of its first series."""
        groups: dict[str, list[Series]] = {}
        for one in self.series:
            groups.setdefault(one.layout.build, []).append(one)
        totals = []
        for first, *others in groups.values():
            totals.append(first.copy() if others else first)
            for other in others:
                totals[-1].add(other)
        return totals


def stamps_of(series: Series, taken_at: float) -> Stamps:
    """If it has none, all that is known is that its words changed before they were read."""
    if series.stamps is not None:
        return series.stamps
    return stamp_all(series.layout, series.segments, stamp_at(taken_at, is_bound=True))


def note_host(hosts: Hosts, name: str, host: str, time: float) -> None:
    own = hosts.setdefault(name, {})
    own[host] = max(own.get(host, 0.0), time)


def merge(snapshots: Iterable[Snapshot]) -> Snapshot:
    """
    Add snapshots up, holding one at a time. Epochs add up too, so merges of the same daemons'
    series have the same epoch, whatever their order.
    """
    totals = Totals()
    manifests: dict[str, Manifest] = {}
    losses: list[Loss] = []
    hosts: Hosts = {}
    windows: dict[tuple[str, float], SavedWindow] = {}
    taken_at, starts = 0.0, []
    for snapshot in snapshots:
        for series in snapshot.series:
            if total := totals.get(series.key):
                stamps = series.stamps
                if total.stamps is not None or stamps is not None:
                    total.stamps = stamps_of(total, taken_at)
                    stamps = stamps_of(series, snapshot.taken_at)
                total.add(replace(series, stamps=stamps))
                total.epoch = (total.epoch + series.epoch) % EPOCH_LIMIT
            else:
                totals.absorb(series.copy())
        manifests = {**snapshot.manifests, **manifests}
        losses += snapshot.losses
        windows |= {(one.window.name, one.window.started_at): one for one in snapshot.windows}
        for name, own in snapshot.hosts.items():
            for host, time in own.items():
                note_host(hosts, name, host, time)
        taken_at = max(taken_at, snapshot.taken_at)
        starts += [snapshot.started_at] if snapshot.started_at else []
    times = taken_at, min(starts, default=None)
    return Snapshot.of(
        totals.values(), manifests, losses, *times, hosts=hosts, windows=windows.values()
    )
