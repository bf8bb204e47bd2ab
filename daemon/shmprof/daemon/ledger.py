"""
The work on counts: snapshots, folds and checkpoints.

One thread does all of it, one job at a time. That is why a snapshot sees a region or its fold, and
never both.
"""

import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from shmprof.daemon.backings import Name
from shmprof.daemon.config import Limits
from shmprof.daemon.database import StateError
from shmprof.daemon.quotas import check_snapshot_size
from shmprof.daemon.readings import Readings
from shmprof.daemon.region import Region
from shmprof.daemon.state import State
from shmprof.daemon.store import Mark
from shmprof.daemon.view import View
from shmprof.profile.difference import GOING_ON
from shmprof.profile.encoding import encode_series, encoded_size
from shmprof.profile.series import Series, SeriesKey, Totals
from shmprof.profile.snapshot_file import encode_parts
from shmprof.profile.summing import Summer
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.losses import Loss, LossKind, combine_losses
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.processes import Listing
from shmprof.protocol.source import Source

log = logging.getLogger(__name__)

# A fold adds this many bytes of counters up in memory before it writes them.
_FOLD_BUFFER = 64 << 20


@dataclass
class Tally:
    """What reading the series has shown beside them. `going_on` are among the `losses`."""

    losses: list[Loss] = field(default_factory=list)
    going_on: list[Loss] = field(default_factory=list)
    running: set[SeriesKey] = field(default_factory=set)


class Ledger:
    def __init__(self, state: State, readings: Readings, limits: Limits) -> None:
        self._limits = limits
        self._state = state
        self._store = state.store
        self._readings = readings
        self._released: list[int] = []

    def snapshot(self, view: View) -> bytes:
        now, tally = time.time(), Tally()
        return self.encode(view, self.series(view, tally), tally.losses, now, None)

    def encode(
        self,
        view: View,
        series: Iterable[Series],
        losses: Iterable[Loss],
        end: float,
        start: float | None,
    ) -> bytes:
        """A snapshot file. `losses` is read only after the series."""
        encoded: list[dict[str, Any]] = []
        manifests: dict[str, Manifest] = {}
        size = 0
        for one in series:
            encoded.append(encode_series(one))
            size += encoded_size(encoded[-1])
            build = one.layout.build
            if build not in manifests and build not in view.known_builds:
                manifests[build] = self._state.builds.manifest(build)
                size += len(manifests[build].data)
            check_snapshot_size(self._limits, size)
        return encode_parts(encoded, manifests.values(), combine_losses(losses), end, start)

    def series(
        self, view: View, tally: Tally, settled: Set[SeriesKey] = frozenset()
    ) -> Iterator[Series]:
        """
        It goes source by source, so that few arrays exist at a time. A `settled` series is left out
        unless its source has a region.
        """
        work: defaultdict[Source, tuple[list[SeriesKey], list[Region]]] = defaultdict(
            lambda: ([], [])
        )
        for key in self.stored_keys(view):
            work[key.source][0].append(key)
        for region in view.regions:
            work[region.writer.source][1].append(region)

        tally.losses += self.stored_losses(view)
        for keys, regions in work.values():
            wanted = [key for key in keys if regions or key not in settled]
            for series in self._add_up(wanted, regions, view, tally):
                # One process's counts are no state of the whole series, so their epoch differs.
                series.epoch = self._store.epoch(series.key) ^ (view.selector.pid or 0)
                yield series
        with contextlib.suppress(StateError):  # a full disk must not stop anyone from reading
            self._store.save_epochs(time.time())

    def _add_up(
        self, stored: list[SeriesKey], regions: list[Region], view: View, tally: Tally
    ) -> Iterator[Series]:
        try:
            totals = self._read(regions, view, tally, in_one_pass=True)
        except MalformedError:  # read one by one, a damaged region costs only its own counts
            totals = self._read(regions, view, tally, in_one_pass=False)
        for series in filter(None, map(self._store.counts, stored)):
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
                own.going_on += [loss for loss in reading.losses if loss.kind in GOING_ON]
                own.running.update(reading.series)
            for series in reading.series.values():
                if view.shows_build(series.layout):
                    summer.absorb(series, reading.unread.get(series.key))
        totals = summer.totals()
        tally.losses += own.losses
        tally.going_on += own.going_on
        tally.running |= own.running
        return totals

    def listing(self, view: View) -> Listing:
        processes, losses = [], self.stored_losses(view)
        for region in view.regions:
            process, own_losses = self._readings.glance(region, region in view.ended)
            losses += own_losses
            if region not in view.ended:
                processes.append(process)
        return Listing(processes, combine_losses(losses))

    def stored_keys(self, view: View) -> list[SeriesKey]:
        if not view.includes_stored:
            return []
        layout = self._state.builds.layout
        return [
            key
            for key, _, _ in self._store.series(view.owner)
            if view.shows(key.source)
            and (not (view.selector.build or view.format) or view.shows_build(layout(key.build)))
        ]

    def stored_losses(self, view: View) -> list[Loss]:
        losses = self._store.losses(view.owner) + view.unsaved_losses
        return [loss for loss in losses if view.includes_stored and view.shows(loss.source)]

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """For counts from regions, whose manifests and records must be on disk before they are."""
        with self._store.transaction():
            yield
            self._state.builds.save()
            self._state.records.flush()

    def fold(self, regions: Sequence[Region], losses: list[Loss]) -> None:
        """Add ended regions to the totals, all or none. The caller then calls `release`."""
        now = time.time()
        totals = Totals()

        def write_totals() -> None:
            for series in totals.values():
                self._store.add_counts(series, now)
            totals.clear()

        with self.transaction():
            self._store.clear_folded(self._released)
            losses = list(losses)
            buffered = 0
            for region in regions:
                reading = self._readings.current(region, ended=True)
                losses += reading.losses
                for series in reading.series.values():
                    buffered += 0 if series.key in totals else series.layout.words * 8
                    totals.absorb(series)
                self._store.note_folded(region.id)
                if buffered > _FOLD_BUFFER:
                    write_totals()
                    buffered = 0
            write_totals()
            self._store.add_losses(losses, now)
        self._released.clear()
        for loss in combine_losses(losses):
            log.warning("user %d, %s", loss.source.owner, loss)

    def release(self, regions: Sequence[Region]) -> None:
        """Free folded regions. If this is cut short, the next start finishes it."""
        for region in regions:
            region.close()
            self._state.backings.remove(Name(region.backing, region.owner, region.id))
        if any(region.backing == "file" for region in regions):
            self._state.backings.sync_removals()
        self._state.records.remove_regions(region.id for region in regions)
        self._state.records.flush()
        self._released += [region.id for region in regions]

    def checkpoint(self, regions: Sequence[Region]) -> None:
        with self.transaction():
            for region in regions:
                try:
                    reading = self._readings.everything(region, ended=False)
                except StateError:
                    continue  # its manifest is damaged, which its readers are told
                # A reading with one of these is the last checkpoint itself.
                fallen_back = {LossKind.DAMAGED, LossKind.UNRECOVERED}
                if reading.series and not any(loss.kind in fallen_back for loss in reading.losses):
                    self._store.set_mark(
                        region.id, Mark.CHECKPOINT, region.owner, reading.series, reading.losses
                    )
