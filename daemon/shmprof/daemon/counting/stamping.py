"""
Says when each word of a series last changed.

A checkpoint compares a series' totals with those of its last stamping, and stamps the words that
differ with the latest time at which they can have changed. A snapshot does the same, and saves
nothing. Totals only grow, except at a `forget`, which lowers the saved words as well, and when a
region is lost, which falls back to the checkpoint that was stamped.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from shmprof.daemon.state.database import StateError
from shmprof.daemon.state.region import Region
from shmprof.daemon.state.stamp_tables import Record, Stamped
from shmprof.daemon.state.totals import Saved, TotalsDatabase
from shmprof.profile.rules import subtract_to_zero
from shmprof.profile.series import Series, SeriesKey, Totals
from shmprof.profile.stamps import stamp_all, stamp_at, stamped_segments


class Stamping:
    """Keeps all its state in the database. Only the counting thread may use it."""

    def __init__(self, totals: TotalsDatabase, offer_pause: Callable[[], None]) -> None:
        self._offer_pause = offer_pause
        self._totals = totals
        self._tables = totals.stamps

    def with_stamps(self, series: Series, is_held: bool) -> Series:
        """For a series' totals. `is_held` says that some may be in a region that is not folded."""
        record = self._tables.find(series.key, series.layout, series.since)
        words, stamps = self._compare(series, record, is_held)
        blind = record.forgotten_at if record.forgotten_at > series.since else 0.0
        return replace(series, segments=series.segments | words, stamps=stamps, blind_until=blind)

    def _compare(self, series: Series, record: Record, is_held: bool) -> Stamped:
        # The words may be a view of counters that are still running.
        words = {name: series.segments[name].copy() for name in stamped_segments(series.layout)}
        # `until` would be too early for a process that ended while the daemon was down.
        latest = time.time() if is_held else self._totals.folded_at(series.key)
        stamps = stamp_all(series.layout, words, stamp_at(latest, record.lacks_past))
        if last := record.last:
            for name, own in words.items():
                changed = stamps[name] * (own != last.words[name])
                stamps[name] = np.maximum(changed, last.stamps[name] * (own != 0))
        return Stamped(words, stamps)

    def gather(self, region: Region, reading: Totals, held: Totals) -> None:
        """Add what a region has counted since it was last forgotten. This uses the reading up."""
        floor = self._totals.saved_reading(region.id, Saved.FLOOR)[0]
        for key, series in reading.items():
            series.segments = {name: series.segments[name] for name in series.layout.rules}
            if key in floor:
                series.subtract(floor[key])
            held.absorb(series)

    def stamp(self, held: Totals, has_changed: bool, folded: Iterable[SeriesKey]) -> None:
        """
        Stamp the series of one source, in a transaction. `held` has the counts of all its regions,
        and `folded` are those of its series that folds have added to.
        """
        due = {key for key in held if has_changed or not self._tables.has(key)}
        for key in due.union(folded):
            self._offer_pause()
            try:
                total = self._totals.counts(key)
            except StateError:
                continue  # it is damaged, and readers get that error themselves
            if total and key in held:
                total.add(held[key])
            if series := total or held.get(key):
                record = self._tables.find(key, series.layout, series.since)
                self._tables.put(key, self._compare(series, record, key in held))
            self._tables.note_stamped(key)

    def lower(self, forgotten: Series) -> None:
        """Subtract one process's forgotten counts, so that others' counts still show as changes."""
        if last := self._tables.find(forgotten.key, forgotten.layout, forgotten.since).last:
            for name, words in last.words.items():
                subtract_to_zero(words, forgotten.segments[name])
            self._tables.put(forgotten.key, last)
