"""The merged counts of all processes that share a source and a build."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from shmprof.profile.arrays import Words
from shmprof.profile.levels import Levels
from shmprof.profile.rules import operations
from shmprof.profile.stamps import Stamps
from shmprof.protocol.manifest import Layout
from shmprof.protocol.source import Source

MAX_PATHS = 8
EPOCH_LIMIT = 1 << 63


class SeriesKey(NamedTuple):
    source: Source
    build: str


@dataclass
class Series:
    """
    Owns its arrays, except read-only ones, which it copies before a change. It replaces its stamps,
    and never changes them in place. It is not thread-safe.
    """

    source: Source
    layout: Layout
    segments: dict[str, Words]
    since: float  # when the first process attached
    epoch: int = 0  # random; it changes when a daemon forgets the series
    runs: int = 0  # the number of processes
    peak_sum: dict[str, int] = field(default_factory=dict)  # the sum of each run's largest word
    paths: tuple[bytes, ...] = ()  # where the module's binary was last seen
    racing_threads: int = 0  # at least the most threads that raced on plain counters in a process
    until: float = 0.0  # when a process was last known to be running, or 0.0 if that is unknown
    stamps: Stamps | None = None  # when each summed word last changed, if that was asked for
    blind_until: float = 0.0  # some counts from before this time were forgotten or have expired
    levels: Levels | None = None  # if the module is a level. Its segment is then all zeros.

    @property
    def key(self) -> SeriesKey:
        return SeriesKey(self.source, self.layout.build)

    @property
    def has_counted(self) -> bool:
        if self.levels and self.levels.has_values:
            return True
        return bool(self.runs) or any(words.any() for words in self.segments.values())

    def copy(self) -> "Series":
        segments = {name: words.copy() for name, words in self.segments.items()}
        return replace(self, segments=segments, peak_sum=dict(self.peak_sum))

    def _own(self, segment: str) -> Words:
        if not self.segments[segment].flags.writeable:
            self.segments[segment] = self.segments[segment].copy()
        return self.segments[segment]

    def absorb_segment(self, name: str, words: Words) -> None:
        """Merge `words` into a segment. A new segment takes the array without copying it."""
        if name in self.segments:
            words = operations(self.layout, name).merge(self._own(name), words)
        self.segments[name] = words

    def add_peak(self, segment: str, peak: int) -> None:
        self.peak_sum[segment] = (self.peak_sum.get(segment, 0) + peak) % 2**64

    def add(self, other: "Series") -> None:
        """Merge in another series of the same build. The epoch is left unchanged."""
        for name, words in other.segments.items():
            self.absorb_segment(name, words if name in self.segments else words.copy())
        for name, peak in other.peak_sum.items():
            self.add_peak(name, peak)
        self.runs = (self.runs + other.runs) % 2**64
        self.racing_threads = max(self.racing_threads, other.racing_threads)
        self.since = min(self.since, other.since)
        self.until = max(self.until, other.until)
        self.blind_until = max(self.blind_until, other.blind_until)
        if self.levels and other.levels:
            self.levels += other.levels
        if self.stamps is None or other.stamps is None:
            self.stamps = None
        else:
            self.stamps = {
                name: np.maximum(own, other.stamps[name]) for name, own in self.stamps.items()
            }
        older = tuple(path for path in self.paths if path not in other.paths)
        self.paths = (older + other.paths)[-MAX_PATHS:]

    def drop_levels(self) -> None:
        """For a series that stands for a period. Adding up periods would count each value twice."""
        self.levels = self.levels and self.levels.of_period()

    def forget(self, floor: "Series") -> None:
        """Take away an earlier reading of the same region. Running processes keep their levels."""
        levels = self.levels and floor.levels and self.levels.without_ended(floor.levels)
        self.subtract(floor)
        self.levels = levels

    def subtract(self, earlier: "Series") -> None:
        """Take away an earlier state of the same series, stopping at zero."""
        self.drop_levels()
        for name in self.segments.keys() & earlier.segments.keys():
            subtract = operations(self.layout, name).subtract
            self.segments[name] = subtract(self._own(name), earlier.segments[name])
        for name, peak in self.peak_sum.items():
            self.peak_sum[name] = max(0, peak - earlier.peak_sum.get(name, 0))
        self.runs = max(0, self.runs - earlier.runs)
        if self.stamps:
            self.stamps = {
                name: own * (self.segments[name] != 0) for name, own in self.stamps.items()
            }


class Totals(dict[SeriesKey, Series]):
    """Series being added up."""

    def absorb(self, series: Series) -> None:
        """Add a series that the caller will not use again."""
        if (total := self.setdefault(series.key, series)) is not series:
            total.add(series)
