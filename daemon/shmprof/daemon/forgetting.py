"""Deleting counts: on request, and by retention. It runs on the ledger's thread."""

import logging
import time
from collections.abc import Callable

from shmprof.daemon.config import Retention
from shmprof.daemon.ledger import Ledger
from shmprof.daemon.readings import Readings
from shmprof.daemon.region import Region
from shmprof.daemon.store import Mark, Store
from shmprof.daemon.view import View
from shmprof.profile.difference import GOING_ON
from shmprof.profile.series import SeriesKey
from shmprof.protocol.losses import Loss, LossKind, combine_losses
from shmprof.protocol.source import Source

log = logging.getLogger(__name__)


class Forgetting:
    def __init__(self, store: Store, ledger: Ledger, readings: Readings) -> None:
        self._store = store
        self._ledger = ledger
        self._readings = readings

    def forget(self, view: View) -> int:
        """End the epochs of the selected series, and return how many there were."""
        held: set[SeriesKey] = set()
        with self._ledger.transaction():
            for region in view.regions:
                held |= self._set_floor(region, view)
            keys = held.union(self._ledger.stored_keys(view))
            for key in keys:
                if key in held:
                    self._store.cursors.unsettle(key)
                self._tell_cursors(key, LossKind.FORGOTTEN)
                if view.includes_stored:
                    self._store.remove_series(key)
                else:  # what other processes have counted stays
                    self._store.renew_epoch(key)
            if not view.selector.build:
                for source in {loss.source for loss in self._ledger.stored_losses(view)}:
                    self._store.remove_losses(source)
        return len(keys)

    def _tell_cursors(self, key: SeriesKey, kind: str) -> None:
        """The stores that were waiting for counts learn that those are gone."""
        loss = Loss(key.source, kind, time.time(), detail="before they were pushed")
        for cursor in self._store.cursors.awaiting(key):
            self._store.cursors.put_loss(cursor, loss, is_told=False)

    def _set_floor(self, region: Region, view: View) -> set[SeriesKey]:
        ended = region in view.ended
        reading = self._readings.everything(region, ended)
        floor, losses = self._store.mark(region.id, Mark.FLOOR)
        chosen = {
            key: series if view.includes_stored else series.copy()
            for key, series in reading.series.items()
            if view.selector.matches_build(series.layout)
        }
        for key, series in () if view.includes_stored else chosen.items():
            leaving = series.copy()
            if key in floor:
                leaving.subtract(floor[key])
            self._store.lower_baselines(leaving)
        floor.update(chosen)
        if not view.selector.build:
            past = (loss for loss in reading.losses if ended or loss.kind not in GOING_ON)
            losses = combine_losses(past)
        if ended:  # it cannot run anything again
            losses.append(region.writer.loss(LossKind.MARKED))
        self._store.set_mark(region.id, Mark.FLOOR, region.owner, floor, losses)
        return set(chosen)

    def retain(self, retention: Retention, is_running: Callable[[Source], bool]) -> bool:
        """
        Delete series that have been idle for too long, then the idlest until the rest fits. Those
        whose source is running are kept. Those that a store is waiting for go last, and never for
        their age. Returns whether any was deleted.
        """
        now, awaited = time.time(), self._store.cursors.awaited()
        stored = self._store.series(None)
        stored.sort(key=lambda one: (one.key in awaited, one.active_at))
        size = sum(one.size for one in stored)
        deleted = 0
        with self._store.transaction():
            for key, active_at, series_size in stored:
                expired = active_at < now - retention.age and key not in awaited
                if not expired and size <= retention.size:
                    break
                if is_running(key.source):
                    continue
                if key in awaited:
                    self._tell_cursors(key, LossKind.EVICTED)
                self._store.remove_series(key)
                size -= series_size
                deleted += 1
                if not expired:
                    self._store.add_losses([Loss(key.source, LossKind.EVICTED, now)], now)
            self._store.expire_losses(now - retention.age)
            self._store.windows.expire(now - retention.age)
        if deleted:
            log.info("retention deleted %d series", deleted)
        return bool(deleted)

    def stored_builds(self) -> tuple[set[tuple[int, str]], set[str]]:
        """The builds that each owner has counts of, and all that anything stored refers to."""
        self._store.sync()  # no power cut may bring back a window whose manifest has gone
        owned = {(one.key.source.owner, one.key.build) for one in self._store.series(None)}
        with self._store.transaction():
            self._store.windows.remove_unused_rosters()
        for member in self._store.windows.all_rosters():
            owned.add((member.get("owner", int), member.get("build", str)))
        others = self._store.marked_builds() | self._store.cursors.pending_builds()
        return owned, {build for _, build in owned} | others
