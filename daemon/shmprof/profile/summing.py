"""Adding up the large arrays of many regions in one pass over memory, with their peaks."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from shmprof.profile import kernels
from shmprof.profile.arrays import Words
from shmprof.profile.series import Series, SeriesKey, Totals
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.manifest import Rule
from shmprof.protocol.region import TAG_SHIFT

_WORDS_WORTH_A_THREAD = 1 << 22
_MOST_THREADS = 2  # the daemon shares its host with the programs that it serves


def checked_peak(peak: int) -> int:
    if peak >> TAG_SHIFT:
        raise MalformedError("a counter has been overwritten")
    return peak


class Summer:
    """Takes series whose mapped sums have no peak yet, since nothing has read them."""

    def __init__(self) -> None:
        self._totals = Totals()
        self._unread: dict[tuple[SeriesKey, str], list[Words]] = {}

    def absorb(self, series: Series) -> None:
        for name, rule in series.layout.rules.items():
            if rule == Rule.SUM and name not in series.peak_sum:
                self._unread.setdefault((series.key, name), []).append(series.segments.pop(name))
        self._totals.absorb(series)

    def finish(self) -> Totals:
        """Raises MalformedError if any of them was damaged."""
        for (key, name), arrays in self._unread.items():
            series, (words, peaks) = self._totals[key], _sum(arrays)
            peak_sum = {name: sum(map(checked_peak, peaks.tolist()))}
            series.add(Series(key.source, series.layout, {}, series.since, peak_sum=peak_sum))
            if name in series.segments:
                words += series.segments[name]
            series.segments[name] = words
        return self._totals


def _sum(arrays: list[Words]) -> tuple[Words, Words]:
    total = np.zeros(len(arrays[0]), np.uint64)
    worth = len(total) * len(arrays) // _WORDS_WORTH_A_THREAD
    threads = min(worth, _MOST_THREADS, len(os.sched_getaffinity(0)))
    if threads < 2:
        return total, kernels.sum_words(total, arrays, 0, len(total))
    cuts = np.linspace(0, len(total), 4 * threads + 1, dtype=np.int64).tolist()
    with ThreadPoolExecutor(threads) as pool:
        peaks = pool.map(lambda *part: kernels.sum_words(total, arrays, *part), cuts, cuts[1:])
        return total, np.max(list(peaks), axis=0)
