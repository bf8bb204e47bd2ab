"""Deletes counts, on request and by retention."""

import logging
import time
from collections.abc import Callable

from shmprof.daemon.config import Retention
from shmprof.daemon.counting.ledger import Ledger
from shmprof.daemon.counting.readings import Readings
from shmprof.daemon.counting.view import View
from shmprof.daemon.state.database import NoRoomError
from shmprof.daemon.state.region import Region
from shmprof.daemon.state.totals import Saved, TotalsDatabase
from shmprof.profile.difference import ONGOING
from shmprof.profile.series import SeriesKey
from shmprof.protocol.losses import Loss, LossKind, combine_losses
from shmprof.protocol.source import Source

log = logging.getLogger(__name__)

# A run's first test starts within this time of its set-up.
_SET_UP_SECONDS = 3600.0


class Forgetting:
    """Keeps all its state in the database. Only the counting thread may use it."""

    def __init__(self, totals: TotalsDatabase, ledger: Ledger, readings: Readings) -> None:
        self._totals = totals
        self._ledger = ledger
        self._readings = readings

    def forget(self, view: View) -> int:
        """Delete the selected counts, and return the number of series affected."""
        # Forgetting a region saves its floor. The other series go first, to make room for that.
        saved = set(self._ledger.saved_keys(view))
        idle = _without_regions(saved, view.regions)
        with self._totals.freeing(), self._totals.transaction():
            self._forget_series(idle, set(), view)
        try:
            held = self._forget_regions(saved - idle, view)
        except NoRoomError as error:
            raise NoRoomError(
                f"forgot {len(idle)} series, but has no room to forget the processes that are "
                f"running or not yet folded: {error.cause}",
                "Forget other series or free space on its disk, and try again.",
            ) from error
        view.begin_rounds()
        return len(saved | held)

    def _forget_regions(self, saved: set[SeriesKey], view: View) -> set[SeriesKey]:
        """Also deletes the `saved` series and the losses. Returns the regions' series."""
        held: set[SeriesKey] = set()
        transaction = self._ledger.transaction if view.regions else self._totals.transaction
        with self._totals.freeing(), transaction():
            for region in view.regions:
                held |= self._set_floor(region, view)
            self._forget_series(held | saved, held, view)
            if not view.selector.build:
                for source in {loss.source for loss in self._ledger.saved_losses(view)}:
                    self._totals.remove_losses(source)
        return held

    def _forget_series(self, keys: set[SeriesKey], held: set[SeriesKey], view: View) -> None:
        for key in keys:
            if key in held:
                self._totals.cursors.unsettle(key)
            self._report_to_cursors(key, LossKind.FORGOTTEN)
            if view.includes_saved:
                self._totals.remove_series(key)
            else:  # only one process was selected, so the series keeps its other counts
                self._totals.renew_epoch(key)
            if key in held:
                self._totals.stamps.note_forgotten(key, time.time())

    def _report_to_cursors(self, key: SeriesKey, kind: str) -> None:
        """Record a loss for each store that had not yet received these counts."""
        loss = Loss(key.source, kind, time.time(), detail="before they were pushed")
        for cursor in self._totals.cursors.awaiting(key):
            self._totals.cursors.put_loss(cursor, loss, is_told=False)

    def _set_floor(self, region: Region, view: View) -> set[SeriesKey]:
        """Save the region's counts as its floor, which later readings subtract."""
        ended = region in view.ended
        reading = self._readings.everything(region, ended)
        floor, losses = self._totals.saved_reading(region.id, Saved.FLOOR)
        chosen = {
            key: series if view.includes_saved else series.copy()
            for key, series in reading.series.items()
            if view.selector.matches_build(series.layout)
        }
        for key, series in () if view.includes_saved else chosen.items():
            leaving = series.copy()
            if key in floor:
                leaving.subtract(floor[key])
            self._totals.lower_baselines(leaving)
            self._ledger.stamping.lower(leaving)
        floor.update(chosen)
        if not view.selector.build:
            past = (loss for loss in reading.losses if ended or loss.kind not in ONGOING)
            losses = combine_losses(past)
        if ended:  # an ended process cannot lose marks, so this suppresses that loss
            losses.append(region.writer.loss(LossKind.MARKED))
        self._totals.save_reading(region.id, Saved.FLOOR, region.owner, floor, losses)
        return set(chosen)

    def retain(self, retention: Retention, is_running: Callable[[Source], bool]) -> bool:
        """
        Delete series that have been idle too long, then the longest idle until the rest fit. A
        series is kept while a process of its source runs. One with counts still to be pushed never
        expires, and is evicted last. Returns whether any series was deleted.
        """
        now, awaited = time.time(), self._totals.cursors.awaited()
        saved = self._totals.series(None)
        saved.sort(key=lambda one: (one.key in awaited, one.active_at))
        size = sum(one.size for one in saved)
        deleted, ends = 0, dict[tuple[int, str], float]()
        with self._totals.freeing(), self._totals.transaction():
            for key, active_at, series_size in saved:
                expired = active_at < now - retention.age and key not in awaited
                if not expired and size <= retention.size:
                    break
                if is_running(key.source):
                    continue
                if key in awaited:
                    self._report_to_cursors(key, LossKind.EVICTED)
                self._totals.remove_series(key)
                size -= series_size
                deleted += 1
                program = key.source.owner, key.source.name
                ends[program] = max(ends.get(program, 0.0), active_at)
                if not expired:
                    self._totals.add_losses([Loss(key.source, LossKind.EVICTED, now)], now)
            self._totals.stamps.note_expired(ends)
            for key in self._totals.stamps.without_totals():
                if not is_running(key.source):
                    self._totals.stamps.remove(key)
            self._totals.expire_losses(now - retention.age)
            self._totals.windows.expire(now - retention.age)
        if deleted:
            log.info("retention deleted %d series", deleted)
        return bool(deleted)

    def saved_builds(self) -> tuple[set[tuple[int, str]], set[str]]:
        """Return the (owner, build) pairs that have counts, and all builds still referred to."""
        self._totals.sync()  # or a power cut could restore a window whose manifest is deleted
        owned = {(one.key.source.owner, one.key.build) for one in self._totals.series(None)}
        with self._totals.freeing(), self._totals.transaction():
            self._totals.windows.remove_unused_set_ups(time.time() - _SET_UP_SECONDS)
            self._totals.windows.remove_unused_rosters()
        owned |= {
            (one.key.source.owner, one.key.build) for one in self._totals.windows.all_members()
        }
        others = self._totals.builds_of_saved_readings() | self._totals.cursors.pending_builds()
        return owned, {build for _, build in owned} | others


def _without_regions(keys: set[SeriesKey], regions: list[Region]) -> set[SeriesKey]:
    """A region that could not be read may have any build of its source."""
    unknown = {one.writer.source for one in regions if not one.builds}
    held = {SeriesKey(one.writer.source, build) for one in regions for build in one.builds}
    return {key for key in keys - held if key.source not in unknown}
