"""The counts of one module in a region."""

from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np

from shmprof.profile import values
from shmprof.profile.arrays import Words
from shmprof.profile.rules import gather_segments, operations, subtract_to_zero
from shmprof.profile.traces import Traces
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.manifest import INHERITED, TRACES, VALUES, Layout, Rule, Run
from shmprof.protocol.region import (
    CORRECTIONS_PER_WORD,
    KEY_MASK,
    ORDINAL_MARK,
    SLOT,
    TAG_SHIFT,
    TARGET_OWN,
    TARGET_SHIFT,
    WORD_SIZE,
    Entry,
    EntryFlag,
)

_TAGGED = 1 << 63
_SHIFT = np.uint64(TAG_SHIFT)
_COUNT_MASK = np.uint64((1 << TAG_SHIFT) - 1)
_MARK_SHIFT = np.uint64(48)
_OFFSET_MASK = np.uint64((1 << TARGET_SHIFT) - 1)
_INHERITED = EntryFlag.INHERITED.value


class Memory(Protocol):
    def words(self, offset: int, length: int, may_map: bool = False) -> Words: ...


def read_segments(
    memory: Memory, entry: Entry, layout: Layout, scopes: Mapping[int, int], identity: int
) -> dict[str, Words]:
    """`scopes` is by the target ids of the region's modules. `identity` is the trace's."""
    if (entry.words, entry.sites) != (layout.words, layout.sites) or not entry.live:
        raise MalformedError("a module does not have the size that its manifest gives")
    runs = [_read_run(memory, entry, layout, run) for run in layout.runs]
    traces = _take_ordinals(layout, runs, identity) if layout.ordinals else None
    segments = gather_segments(layout, runs)
    if traces:
        segments[TRACES] = traces.to_words()
    if entry.flags & _INHERITED:
        segments[INHERITED] = memory.words(entry.inherited, entry.words)
    tables = filter(None, (entry.values, entry.earlier_values) if entry.sites else ())
    if parts := [rows for at in tables for rows in _read_table(memory, entry, at)]:
        rows = np.concatenate(parts)
        if layout.targets:
            _resolve_targets(rows, scopes)
        segments[VALUES] = values.make_table(rows)
    return segments


def _read_run(memory: Memory, entry: Entry, layout: Layout, run: Run) -> Words:
    """Its live words, corrected, less its origin."""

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
        found = np.flatnonzero(as_written >> _MARK_SHIFT == np.uint64(ORDINAL_MARK) >> _MARK_SHIFT)
        places.append(found.astype(np.uint64) + np.uint64(run.offset))
        ordinals.append(as_written[found])
        words[found] = 0
    if not any(map(len, places)):
        return None
    return Traces.of(identity, np.concatenate(places), np.concatenate(ordinals))


def _read_table(memory: Memory, entry: Entry, offset: int) -> Iterator[Words]:
    """A site fills its slots in order, so each row is read only for those that used the last."""
    sites, errors = np.arange(entry.sites), None
    for row in range(entry.values_per_site):
        at = offset + row * entry.sites * SLOT.size
        slots = memory.words(at, entry.sites * SLOT.size // WORD_SIZE).reshape(entry.sites, -1)
        sites = sites[slots[sites, 0] != 0]
        if not len(sites):
            break
        key, count, error, origin = slots.take(sites, axis=0).T
        if count.max() >> _SHIFT:
            raise MalformedError("a value table has been overwritten")
        error, origin = np.minimum(error, count), np.minimum(origin, count)
        sure = count - np.maximum(error, origin)
        yield values.make_rows(sites, values.NUMBER, key ^ np.uint64(KEY_MASK), sure)
        if (evicted := error > origin).any():
            unlisted = (error - origin)[evicted]
            yield values.make_rows(sites[evicted], values.UNLISTED, 0, unlisted)
            errors = np.zeros(entry.sites, np.uint64) if errors is None else errors
            errors[sites[evicted]] = np.maximum(errors[sites[evicted]], error[evicted])
    if errors is not None:
        yield values.make_rows(np.flatnonzero(errors), values.ERROR, 0, errors[errors != 0])


def _resolve_targets(rows: Words, scopes: Mapping[int, int]) -> None:
    """A target id means something only in its own process."""
    ids = rows[:, values.VALUE] >> np.uint64(TARGET_SHIFT)
    rows[:, values.VALUE] &= _OFFSET_MASK
    rows[ids == TARGET_OWN, values.SCOPE] = values.OWN
    others = np.flatnonzero(ids > TARGET_OWN)
    distinct, which = np.unique(ids[others], return_inverse=True)
    found = [scopes.get(one, values.UNKNOWN) for one in distinct.tolist()]
    rows[others, values.SCOPE] = np.array(found, np.uint64)[which]
