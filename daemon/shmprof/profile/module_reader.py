"""The counts of one module in a region."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np

from shmprof.profile.arrays import Words
from shmprof.profile.kernels import Lanes, Slots
from shmprof.profile.levels import keep_of
from shmprof.profile.rules import gather_segments, operations, subtract_to_zero
from shmprof.profile.series import Series
from shmprof.profile.traces import Traces
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.manifest import INHERITED, TRACES, Layout, Rule, Run
from shmprof.protocol.outline import ROUND
from shmprof.protocol.region import (
    CORRECTIONS_PER_WORD,
    ORDINAL_PREFIX,
    SLOT,
    TAG_SHIFT,
    WORD_SIZE,
    Entry,
    EntryFlag,
)

_TAGGED = 1 << 63
_SHIFT = np.uint64(TAG_SHIFT)
_COUNT_MASK = np.uint64((1 << TAG_SHIFT) - 1)
_PREFIX_SHIFT = np.uint64(48)
_MOST_PADDING = 65536 // WORD_SIZE
_INHERITED = EntryFlag.INHERITED.value


class Memory(Protocol):
    def words(self, offset: int, length: int, may_map: bool = False) -> Words: ...

    def is_zero(self, offset: int, size: int) -> bool: ...

    def lanes(self, offset: int, length: int, used: int) -> Lanes: ...


def read_segments(memory: Memory, entry: Entry, layout: Layout, identity: int) -> dict[str, Words]:
    """Read a module's segments, except values and lanes. `identity` is the id of its trace."""
    if entry.bundle_sites is not None:
        return _read_member(memory, entry, layout)
    if (entry.words, entry.sites) != (layout.words, layout.sites) or not entry.live:
        raise MalformedError("a module does not have the size that its manifest gives")
    if ROUND in layout.rules or keep_of(layout):  # their words are not counts
        return {name: np.zeros(length, np.uint64) for name, length in layout.lengths.items()}
    runs = [_read_run(memory, entry, layout, run) for run in layout.runs]
    traces = _take_ordinals(layout, runs, identity) if layout.ordinals else None
    segments = gather_segments(layout, runs)
    if traces:
        segments[TRACES] = traces.to_words()
    if entry.flags & _INHERITED:
        segments[INHERITED] = memory.words(entry.inherited, entry.words)
    return segments


def take_lanes(memory: Memory, entry: Entry, series: Series) -> Lanes:
    """Return the module's lanes, and move their segment out of the series into the result."""
    layout = series.layout
    _, length, segment = layout.runs[0]
    if layout.rules[segment] != Rule.SUM or length != layout.lengths[segment]:
        raise MalformedError("a module has lanes for words that are not one run of sums")
    lanes = memory.lanes(entry.lanes, length, entry.lanes_used)
    counters = series.segments.pop(segment)
    is_empty = not entry.corrections and memory.is_zero(entry.live, length * WORD_SIZE)
    lanes.counters = None if is_empty else counters
    return lanes


def read_slots(memory: Memory, entry: Entry, scopes: Mapping[int, int] | None) -> Iterator[Slots]:
    """Yield a module's value tables. For call targets, `scopes` maps target ids to scopes."""
    size, step = entry.sites * SLOT.size, (entry.bundle_sites or entry.sites) * SLOT.size
    for table in filter(None, (entry.values, entry.earlier_values) if entry.sites else ()):
        # A site fills its slots in order, so all levels after an empty one are empty too.
        offsets = range(table, table + entry.values_per_site * step, step)
        used = itertools.takewhile(lambda offset: not memory.is_zero(offset, size), offsets)
        if levels := [memory.words(offset, size // WORD_SIZE, may_map=True) for offset in used]:
            yield Slots(levels, entry.sites, scopes)


def _read_member(memory: Memory, entry: Entry, layout: Layout) -> dict[str, Words]:
    """Its manifest claims whole pages, so that it is the same build as when it stands alone."""
    fits = entry.words <= layout.words < entry.words + _MOST_PADDING and entry.sites <= layout.sites
    if not fits or [*layout.rules.values()] != [Rule.SUM] or len(layout.runs) != 1:
        raise MalformedError("a member of a bundle does not have the size that its manifest gives")
    words, run = np.zeros(layout.words, np.uint64), layout.runs[0]
    words[: entry.words] = _read_run(memory, entry, layout, run._replace(length=entry.words))
    return {run.segment: words}


def _read_run(memory: Memory, entry: Entry, layout: Layout, run: Run) -> Words:
    """Return a run's live words, with corrections applied and the origin subtracted."""

    def part_of(array: int, each: int = 1, may_map: bool = False) -> Words:
        return memory.words(array + run.offset * each * WORD_SIZE, run.length * each, may_map)

    def corrections() -> Words:
        return part_of(entry.corrections, CORRECTIONS_PER_WORD).reshape(-1, CORRECTIONS_PER_WORD)

    rule = layout.rules[run.segment]
    if rule != Rule.SUM:
        words = ~part_of(entry.live) if rule == Rule.AND else part_of(entry.live)
        merge = operations(layout, run.segment).merge
        return merge(words, corrections()[:, 0]) if entry.corrections else words
    if not (entry.corrections or entry.origin or layout.ordinals):
        return part_of(entry.live, may_map=True)
    words = part_of(entry.live)
    if entry.corrections and words.max() >= _TAGGED:
        tagged = np.flatnonzero(words >= _TAGGED)
        own = corrections()[tagged]
        applies = own >> _SHIFT == (words[tagged] >> _SHIFT)[:, None]
        amounts = ((own & _COUNT_MASK) * applies).sum(axis=1, dtype=np.uint64)
        words[tagged] = (words[tagged] & _COUNT_MASK) + amounts
    return subtract_to_zero(words, part_of(entry.origin)) if entry.origin else words


def _take_ordinals(layout: Layout, runs: list[Words], identity: int) -> Traces | None:
    places, ordinals = [], []
    for run, words in zip(layout.runs, runs, strict=True):
        as_written = ~words if layout.rules[run.segment] == Rule.AND else words
        found = np.flatnonzero(
            as_written >> _PREFIX_SHIFT == np.uint64(ORDINAL_PREFIX) >> _PREFIX_SHIFT
        )
        places.append(found.astype(np.uint64) + np.uint64(run.offset))
        ordinals.append(as_written[found])
        words[found] = 0
    if not any(map(len, places)):
        return None
    return Traces.of(identity, np.concatenate(places), np.concatenate(ordinals))
