"""The merged counts of all processes that share a source and a build."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from shmprof.profile.arrays import Words
from shmprof.profile.rules import operations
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
    `epoch` is random, and changes when a daemon forgets the series. `runs` counts processes, and
    `peak_sum` adds up each process's largest word by segment. `paths` says where the module's
    binary was last seen. `since` is when the first process attached.
    """

    source: Source
    layout: Layout
    segments: dict[str, Words]
    since: float
    epoch: int = 0
    runs: int = 0
    peak_sum: dict[str, int] = field(default_factory=dict)
    paths: tuple[bytes, ...] = ()

    @property
    def key(self) -> SeriesKey:
        return SeriesKey(self.source, self.layout.build)

    @property
    def has_counted(self) -> bool:
        return bool(self.runs) or any(words.any() for words in self.segments.values())

    def copy(self) -> "Series":
        segments = {name: words.copy() for name, words in self.segments.items()}
        return replace(self, segments=segments, peak_sum=dict(self.peak_sum))

    def _own(self, segment: str) -> Words:
        """A segment that was read through a mapping is copied before its first change."""
        if not self.segments[segment].flags.writeable:
            self.segments[segment] = self.segments[segment].copy()
        return self.segments[segment]

    def absorb_segment(self, name: str, words: Words) -> None:
        """If the series has no such segment yet, `words` become that."""
        if name in self.segments:
            words = operations(self.layout, name).merge(self._own(name), words)
        self.segments[name] = words

    def add_peak(self, segment: str, peak: int) -> None:
        self.peak_sum[segment] = (self.peak_sum.get(segment, 0) + peak) % 2**64

    def add(self, other: "Series") -> None:
        """Merge in another series of the same build. The epoch is the caller's business."""
        for name, words in other.segments.items():
            self.absorb_segment(name, words if name in self.segments else words.copy())
        for name, peak in other.peak_sum.items():
            self.add_peak(name, peak)
        self.runs = (self.runs + other.runs) % 2**64
        self.since = min(self.since, other.since)
        older = tuple(path for path in self.paths if path not in other.paths)
        self.paths = (older + other.paths)[-MAX_PATHS:]

    def subtract(self, earlier: "Series") -> None:
        """Take away an earlier state of the same series, stopping at zero."""
        for name in self.segments.keys() & earlier.segments.keys():
            subtract = operations(self.layout, name).subtract
            self.segments[name] = subtract(self._own(name), earlier.segments[name])
        for name, peak in self.peak_sum.items():
            self.peak_sum[name] = max(0, peak - earlier.peak_sum.get(name, 0))
        self.runs = max(0, self.runs - earlier.runs)


class Totals(dict[SeriesKey, Series]):
    """Series being added up."""

    def absorb(self, series: Series) -> None:
        """Add a series that the caller will not use again."""
        if (total := self.setdefault(series.key, series)) is not series:
            total.add(series)
