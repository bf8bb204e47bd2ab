"""The work on counts: snapshots, folds and checkpoints."""

import contextlib
import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from shmprof.daemon.config import Limits
from shmprof.daemon.counting.quotas import check_snapshot_size
from shmprof.daemon.counting.readings import Readings
from shmprof.daemon.counting.stamping import Stamping
from shmprof.daemon.counting.unmeasured import noting_unmeasured
from shmprof.daemon.counting.view import View
from shmprof.daemon.state.backings import Name
from shmprof.daemon.state.database import StateError
from shmprof.daemon.state.directory import State
from shmprof.daemon.state.region import Fingerprint, Region
from shmprof.daemon.state.totals import Saved
from shmprof.profile.difference import ONGOING
from shmprof.profile.encoding import encode_series, encoded_size
from shmprof.profile.saved_window import SavedWindow, builds_of
from shmprof.profile.series import Series, SeriesKey, Totals
from shmprof.profile.snapshot import Hosts, note_host
from shmprof.profile.snapshot_file import encode_parts
from shmprof.profile.summing import Summer
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.losses import Loss, LossKind, combine_losses
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.processes import Listing
from shmprof.protocol.source import Source
from shmprof.protocol.text import printable

log = logging.getLogger(__name__)

# A fold adds this many bytes of counters up in memory before it writes them.
_FOLD_BUFFER = 64 << 20


@dataclass
class Tally:
    """Collected while series are read. `ongoing` is the subset of `losses` that continues."""

    losses: list[Loss] = field(default_factory=list)
    ongoing: list[Loss] = field(default_factory=list)
    running: set[SeriesKey] = field(default_factory=set)


class Ledger:
    """
    Adds up saved series and live regions. It owns the list of regions that have been released but
    are still in the `folded` table. Only the counting thread may use it.
    """

    def __init__(self, state: State, readings: Readings, limits: Limits) -> None:
        self._limits = limits
        self._state = state
        self._totals = state.totals
        self._readings = readings
        self._offer_pause = readings.interludes.offer_pause
        self._released: list[int] = []
        self.stamping = Stamping(state.totals, self._offer_pause)

    def snapshot(self, view: View, windows: Sequence[SavedWindow] = ()) -> bytes:
        now, tally = time.time(), Tally()
        series = self.series(view, tally)
        if view.format is None and not view.selector.build:  # or files may be left out
            series = noting_unmeasured(series, view, self._state.builds.layout, tally.losses)
        data = self.encode(view, series, tally.losses, now, None, windows)
        if view.format is None:  # so that the difference of two snapshots is whole
            view.begin_rounds()
        return data

    def encode(
        self,
        view: View,
        series: Iterable[Series],
        losses: Iterable[Loss],
        end: float,
        start: float | None,
        windows: Sequence[SavedWindow] = (),
    ) -> bytes:
        """Encode a snapshot file. `losses` may be filled in while `series` is iterated."""
        encoded: list[dict[str, Any]] = []
        manifests: dict[str, Manifest] = {}
        hosts: Hosts = {}
        size = 0
        for one in series:
            self._offer_pause()
            encoded.append(encode_series(one))
            size += encoded_size(encoded[-1])
            if view.with_stamps:
                note_host(hosts, one.source.name, printable(os.uname().nodename), one.until)
            build = one.layout.build
            if build not in manifests and build not in view.known_builds:
                manifests[build] = self._state.builds.manifest(build)
                size += len(manifests[build].data)
            check_snapshot_size(self._limits, size)
        size += sum(len(one.reading) for one in windows)
        for build in builds_of(windows) - manifests.keys() - view.known_builds:
            manifests[build] = self._state.builds.manifest(build)
            size += len(manifests[build].data)
            check_snapshot_size(self._limits, size)
        check_snapshot_size(self._limits, size)
        parts = encoded, manifests.values(), combine_losses(losses), end, start
        return encode_parts(*parts, hosts=hosts, windows=windows)

    def series(
        self, view: View, tally: Tally, settled: Set[SeriesKey] = frozenset()
    ) -> Iterator[Series]:
        """
        Yield the selected series, one source at a time to bound memory. A `settled` series, whose
        saved counts have all been cut, is skipped unless its source has a region.
        """
        work = _by_source(self.saved_keys(view), view.regions)
        tally.losses += self.saved_losses(view) if view.reads_totals else []
        for keys, regions in work.values():
            wanted = [key for key in keys if regions or key not in settled]
            for series in self._add_up(wanted, regions, view, tally):
                # One process is only part of a series, so its counts get a different epoch.
                series.epoch = self._totals.epoch(series.key) ^ (view.selector.pid or 0)
                if view.with_stamps and view.includes_saved:
                    is_held = series.key in tally.running or not view.ended.isdisjoint(regions)
                    yield self.stamping.with_stamps(series, is_held)
                else:
                    yield series
        with contextlib.suppress(StateError):  # a full disk must not stop anyone from reading
            self._totals.save_epochs(time.time())

    def _add_up(
        self, saved: list[SeriesKey], regions: list[Region], view: View, tally: Tally
    ) -> Iterator[Series]:
        try:
            totals = self._read(regions, view, tally, in_one_pass=True)
        except MalformedError:  # retry region by region, so that only the damaged one is lost
            totals = self._read(regions, view, tally, in_one_pass=False)
        for series in filter(None, map(self._totals.counts, saved)):
            if series.key in totals:
                series.add(totals.pop(series.key))
            yield series
        yield from totals.values()

    def _read(self, regions: list[Region], view: View, tally: Tally, in_one_pass: bool) -> Totals:
        summer, own = Summer(), Tally()
        for region in regions:
            reading = self._readings.current(region, region in view.ended, in_one_pass)
            own.losses += reading.losses
            if region not in view.ended:
                own.ongoing += [loss for loss in reading.losses if loss.kind in ONGOING]
                own.running.update(reading.series)
            for series in reading.series.values():
                is_reported = series.layout.format == view.reported.get(region)
                if view.shows_build(series.layout) and not is_reported:
                    summer.absorb(series, reading.unread.get(series.key))
        totals = summer.totals()
        tally.losses += own.losses
        tally.ongoing += own.ongoing
        tally.running |= own.running
        return totals

    def listing(self, view: View, forks: Mapping[Region, int], in_fold: list[Loss]) -> Listing:
        """This is an interlude, so a fold may be under way, or have committed since the view."""
        view.unsaved_losses += in_fold
        processes, losses, pid = [], self.saved_losses(view), view.selector.pid
        for region in (one for one in view.with_pools() if not one.is_folded):
            running, own_losses = self._readings.summarize(region, forks.get(region, 0))
            running = [one for one in running if pid in (None, one.pid)]
            processes += running
            losses += own_losses if running or pid is None else []
        return Listing(processes, combine_losses(losses))

    def saved_keys(self, view: View) -> list[SeriesKey]:
        if not (view.includes_saved and view.reads_totals):
            return []
        layout = self._state.builds.layout
        return [
            key
            for key, _, _ in self._totals.series(view.owner)
            if view.shows(key.source)
            and (not (view.selector.build or view.format) or view.shows_build(layout(key.build)))
        ]

    def saved_losses(self, view: View) -> list[Loss]:
        losses = self._totals.losses(view.owner) + view.unsaved_losses
        return [loss for loss in losses if view.includes_saved and view.shows(loss.source)]

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """A transaction that syncs manifests and region records before the counts commit."""
        with self._totals.transaction():
            yield
            self._state.builds.save()
            self._state.records.flush()

    def fold(
        self,
        regions: Sequence[Region],
        unsaved: list[Loss],
        on_read: Callable[[Region, Iterable[Series]], None],
        on_written: Callable[[], None],
    ) -> None:
        """
        Add ended regions to the totals, all or none. Both functions run in that transaction. Once
        it has committed, `unsaved` is emptied. The caller then calls `release`.
        """
        now = time.time()
        totals = Totals()

        def write_totals() -> None:
            for series in totals.values():
                self._offer_pause()
                self._totals.add_counts(series, now)
            totals.clear()

        with self.transaction():
            self._totals.clear_folded(self._released)
            losses = list(unsaved)
            buffered = 0
            for region in regions:
                reading = self._readings.current(region, ended=True)
                losses += reading.losses
                on_read(region, reading.series.values())
                for series in reading.series.values():
                    buffered += 0 if series.key in totals else series.layout.words * 8
                    totals.absorb(series)
                self._totals.note_folded(region.id)
                if buffered > _FOLD_BUFFER:
                    write_totals()
                    buffered = 0
            write_totals()
            self._totals.add_losses(losses, now)
            on_written()
        unsaved.clear()
        for region in regions:
            region.is_folded = True
        self._released.clear()
        for loss in combine_losses(losses):
            log.warning("user %d, %s", loss.source.owner, loss)

    def release(self, regions: Sequence[Region]) -> None:
        """Free folded regions. If the daemon dies meanwhile, the next start finishes the job."""
        for region in regions:
            region.close()
            self._state.backings.remove(Name(region.backing, region.owner, region.id))
        if any(region.backing == "file" for region in regions):
            self._state.backings.sync_removals()
        self._state.records.remove_regions(region.id for region in regions)
        self._state.records.flush()
        self._released += [region.id for region in regions]

    def checkpoint(
        self, regions: Sequence[Region], is_last: bool = False, only: Set[Source] | None = None
    ) -> None:
        """
        Save the regions' counts and stamp the series, of all sources or `only` of some. An idle
        process causes no write, except that the last checkpoint saves its `until`.
        """
        work = _by_source(self._totals.stamps.unstamped(), regions)
        saved: dict[Region, Fingerprint | None] = {}
        with self.transaction():
            for source, (folded, own) in work.items():
                if only is not None and source not in only:
                    continue
                if folded or is_last or not all(map(self._is_unchanged, own)):
                    held = Totals()
                    changes = [self._checkpoint(region, is_last, held, saved) for region in own]
                    self.stamping.stamp(held, any(changes), folded)
        for region, fingerprint in saved.items():
            region.checkpointed = fingerprint

    def _is_unchanged(self, region: Region) -> bool:
        self._offer_pause()
        if region.checkpointed is None or region.round_words:  # each checkpoint begins a round
            return False
        region.look_for_threads()
        return region.checkpointed == region.fingerprint()

    def _checkpoint(
        self, region: Region, is_last: bool, held: Totals, saved: dict[Region, Fingerprint | None]
    ) -> bool:
        """Adds the region's counts to `held`, and returns whether they have changed."""
        fingerprint = None if region.round_words else region.fingerprint()
        try:
            reading = self._readings.everything(region, ended=False)
        except StateError:
            return False  # its manifest is damaged, and readers get that error themselves
        region.begin_round()
        # A reading with one of these losses came from the last checkpoint.
        fallen_back = {LossKind.DAMAGED, LossKind.UNRECOVERED}
        has_changed = False
        if reading.series and not any(loss.kind in fallen_back for loss in reading.losses):
            has_changed = self._totals.save_reading(
                region.id, Saved.CHECKPOINT, region.owner, reading.series, reading.losses
            )
            saved[region] = fingerprint
        if has_changed or is_last:
            self._totals.save_seen_at(region.id, region.owner, region.until)
        self.stamping.gather(region, reading.series, held)
        return has_changed


def _by_source(
    keys: Iterable[SeriesKey], regions: Iterable[Region]
) -> dict[Source, tuple[list[SeriesKey], list[Region]]]:
    work: defaultdict[Source, tuple[list[SeriesKey], list[Region]]] = defaultdict(lambda: ([], []))
    for key in keys:
        work[key.source][0].append(key)
    for region in regions:
        work[region.writer.source][1].append(region)
    return work
