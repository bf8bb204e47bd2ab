"""Adding up the large arrays of many regions in one pass over memory."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from shmprof.profile import kernels, values
from shmprof.profile.arrays import Words
from shmprof.profile.kernels import Lanes, Slots
from shmprof.profile.series import Series, SeriesKey, Totals
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.manifest import VALUES
from shmprof.protocol.region import LANE_PAGE, TAG_SHIFT, WORD_SIZE

_BYTES_WORTH_A_THREAD = 32 << 20
_MOST_THREADS = 2  # the daemon shares its host with the programs that it serves
_WORDS_AT_A_TIME = 1 << 17
_ROWS_AT_A_TIME = 256
_SITES_AT_A_TIME = 1 << 12  # few enough that their rows stay in a core's cache
_MOST_COPIED_BYTES = 32 << 20


def checked_peak(peak: int) -> int:
    if peak >> TAG_SHIFT:
        raise MalformedError("a counter has been overwritten")
    return peak


@dataclass
class Unread:
    """The parts of a series that have not been read yet. The arrays in `sums` are mapped."""

    sums: defaultdict[str, list[Words]] = field(default_factory=lambda: defaultdict(list))
    lanes: defaultdict[str, list[Lanes]] = field(default_factory=lambda: defaultdict(list))
    slots: list[Slots] = field(default_factory=list)

    def add_to(self, series: Series) -> None:
        """Raises MalformedError if any part is damaged."""
        summed = [(name, _sum_words(arrays)) for name, arrays in self.sums.items()]
        summed += [(name, _sum_lanes(areas)) for name, areas in self.lanes.items()]
        for name, (words, peaks) in summed:
            series.add_peak(name, sum(map(checked_peak, peaks.tolist())))
            series.absorb_segment(name, words)
        for sites in {one.sites for one in self.slots}:  # a member of a bundle has fewer
            alike = [one for one in self.slots if one.sites == sites]
            series.absorb_segment(VALUES, _sum_slots(alike))


class Summer:
    """
    Owns the running totals and the parts still to be read. One thread at a time may use it. It
    raises MalformedError if any region that it was given is damaged.
    """

    def __init__(self) -> None:
        self._totals = Totals()
        self._unread: defaultdict[SeriesKey, Unread] = defaultdict(Unread)
        self._copied = 0

    def absorb(self, series: Series, unread: Unread | None) -> None:
        self._totals.absorb(series)
        if unread is None:
            return
        waiting = self._unread[series.key]
        for name, arrays in unread.sums.items():
            waiting.sums[name] += arrays
        for name, areas in unread.lanes.items():
            waiting.lanes[name] += areas
            self._copied += sum(one.size for one in areas if one.counters is not None)
        waiting.slots += unread.slots
        levels = (level for slots in unread.slots for level in slots.levels)
        self._copied += sum(level.nbytes for level in levels if level.flags.writeable)
        if self._copied > _MOST_COPIED_BYTES:
            self.totals()

    def totals(self) -> Totals:
        for key, unread in self._unread.items():
            unread.add_to(self._totals[key])
        self._unread.clear()
        self._copied = 0
        return self._totals


def _sum_words(arrays: Sequence[Words]) -> tuple[Words, Words]:
    total = np.zeros(len(arrays[0]), np.uint64)
    peaks = _in_parts(
        lambda first, end: kernels.sum_words(total, arrays, first, end),
        range(0, len(total), _WORDS_AT_A_TIME),
        total.nbytes * len(arrays),
    )
    return total, np.max(peaks, axis=0)


def _sum_slots(regions: Sequence[Slots]) -> Words:
    tables = _in_parts(
        lambda first, end: kernels.add_slots(regions, first, end, values.add_tables),
        range(0, regions[0].sites, _SITES_AT_A_TIME),
        sum(level.nbytes for slots in regions for level in slots.levels),
    )
    return np.concatenate(tables)


def _sum_lanes(areas: Sequence[Lanes]) -> tuple[Words, Words]:
    """Return the total of the areas, and the largest count in each."""
    total = np.zeros(areas[0].size // WORD_SIZE, np.uint64)
    peaks = _in_parts(
        lambda first, end: kernels.sum_lanes(total, areas, first, end),
        range(0, total.nbytes // LANE_PAGE, _ROWS_AT_A_TIME),
        sum(int(one.present.sum()) for one in areas) * LANE_PAGE,
    )
    return total, np.max(peaks, axis=0)


def _in_parts(job: Callable[[int, int], Words], firsts: range, size: int) -> list[Words]:
    """`size` is how many bytes all the parts read."""
    ends = [*firsts[1:], firsts.stop]
    if size < 2 * _BYTES_WORTH_A_THREAD:
        return list(map(job, firsts, ends))
    with ThreadPoolExecutor(min(_MOST_THREADS, len(os.sched_getaffinity(0)))) as pool:
        return list(pool.map(job, firsts, ends))
