"""
Reading a region, whose writer may be running, dead or lying.

It is read with pread, which when aligned does not tear a word that is being written. A mapping
would crash the reader when the file shrinks, and would allocate every hole that it touched. So only
a large array with no hole, in a file that cannot shrink, is mapped, which is faster.
"""

import errno
import hashlib
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from shmprof.profile.arrays import Words
from shmprof.profile.mappings import Mappings
from shmprof.profile.module_reader import read_segments, read_slots
from shmprof.profile.series import Series, SeriesKey, Totals
from shmprof.profile.summing import Unread, checked_peak
from shmprof.profile.values import UNKNOWN, scope_of
from shmprof.protocol.errors import MalformedError, VersionError
from shmprof.protocol.losses import Loss, LossKind
from shmprof.protocol.manifest import Layout, Rule
from shmprof.protocol.region import (
    ENTRY,
    ENTRY_ALIGNMENT,
    HEADER,
    MAX_VALUES_PER_SITE,
    PATH_SIZE,
    REGION_MAGIC,
    REGION_VERSION,
    SLOT,
    WORD_SIZE,
    Entry,
    EntryFlag,
    Header,
)
from shmprof.protocol.source import Source

_WORTH_MAPPING = 1 << 20

_INEXACT = {
    EntryFlag.COPIED.value: LossKind.COPIED,
    EntryFlag.MERGED.value: LossKind.MERGED,
    EntryFlag.DIVERTED.value: LossKind.DIVERTED,
    EntryFlag.BRANCHED.value: LossKind.BRANCHED,
    EntryFlag.SHARED.value: LossKind.SHARED,
}
_READY, _ABANDONED = EntryFlag.READY.value, EntryFlag.ABANDONED.value
_CONTINUED = EntryFlag.CONTINUED.value


class RegionReader:
    """Raises MalformedError for anything that does not fit the `size` that the caller trusts."""

    def __init__(self, fd: int, size: int, mappings: Mappings | None = None) -> None:
        """Give `mappings` only for a file that cannot shrink."""
        self._fd = fd
        self._mappings = mappings
        self._size = size

    def header(self) -> Header | None:
        """None until the client has written it."""
        header = Header._make(HEADER.unpack(self.bytes(0, HEADER.size)))
        if header.version == 0 and header.magic in (REGION_MAGIC, bytes(len(REGION_MAGIC))):
            return None
        if header.magic != REGION_MAGIC:
            raise MalformedError("the region's header has been overwritten")
        if header.version > REGION_VERSION:
            raise VersionError("the region", header.version, REGION_VERSION)
        return header

    def entries(self, header: Header) -> list[Entry]:
        """Oldest first. They claim no more than the region holds, which bounds all work."""
        entries = []
        offset, claimed = header.newest_entry, 0
        while offset:
            entry = Entry._make(ENTRY.unpack(self.bytes(offset, ENTRY.size)))
            claimed += max(ENTRY_ALIGNMENT, entry.manifest_size) + entry.words * WORD_SIZE
            claimed += entry.sites * entry.values_per_site * SLOT.size
            too_long = entry.path_size > PATH_SIZE or entry.values_per_site > MAX_VALUES_PER_SITE
            if too_long or claimed > self._size or offset % ENTRY_ALIGNMENT:
                raise MalformedError("the region's directory claims more than the region holds")
            entries.append(entry)
            offset = entry.older_entry
        return entries[::-1]

    def bytes(self, offset: int, size: int) -> bytes:
        self._check(offset, size)
        data = os.pread(self._fd, size, offset)
        if len(data) < size:
            raise MalformedError("the region has been cut short")
        return data

    def words(self, offset: int, length: int, may_map: bool = False) -> Words:
        """With `may_map`, the result can be a read-only view that goes on changing."""
        size = length * WORD_SIZE
        self._check(offset, size)
        if not offset or offset % WORD_SIZE:
            raise MalformedError("an array of the region is missing or misaligned")
        mappings = self._mappings if may_map and size >= _WORTH_MAPPING else None
        if mappings and (mapped := mappings.find(offset, size)) is not None:
            return mapped
        extents = list(self._extents(offset, size))
        is_whole = extents == [(0, size)]
        if (
            mappings
            and is_whole
            and (mapped := mappings.add(self._fd, offset, size, self._size)) is not None
        ):
            return mapped
        words = (np.empty if is_whole else np.zeros)(length, np.uint64)
        target = words.view(np.uint8)
        for start, end in extents:
            if os.preadv(self._fd, [target[start:end].data], offset + start) < end - start:
                raise MalformedError("the region has been cut short")
        return words

    def is_zero(self, offset: int, size: int) -> bool:
        start = [(0, min(size, ENTRY_ALIGNMENT))]  # which settles it for most
        parts = itertools.chain(start, self._extents(offset, size))
        return not any(
            self.words(offset + at, (end - at) // WORD_SIZE, may_map=True).any()
            for at, end in parts
        )

    def _extents(self, offset: int, size: int) -> Iterator[tuple[int, int]]:
        """The parts of a range that are not holes, counted from its start."""
        end = 0
        while end < size and size > 16 * ENTRY_ALIGNMENT:
            try:
                start = os.lseek(self._fd, offset + end, os.SEEK_DATA) - offset
                if start >= size:
                    return
                end = min(size, os.lseek(self._fd, offset + start, os.SEEK_HOLE) - offset)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    break
                if os.fstat(self._fd).st_size < offset + size:
                    raise MalformedError("the region has been cut short") from error
                return
            if end <= start:
                end = start
                break
            yield start, end
        if end < size:
            yield end, size

    def _check(self, offset: int, size: int) -> None:
        if offset + size > self._size:
            raise MalformedError("the region is shorter than its directory says")


@dataclass
class Reading:
    """What one region holds at one moment."""

    series: Totals = field(default_factory=Totals)
    losses: list[Loss] = field(default_factory=list)
    unread: dict[SeriesKey, Unread] = field(default_factory=dict)


@dataclass(frozen=True)
class Writer:
    """What is known of a region's process without reading the region."""

    source: Source
    pid: int
    attached_at: float

    def identity(self, entry: Entry) -> int:
        """A number that looks random, and is the same at every reading."""
        known = f"{self.pid} {self.attached_at} {entry.live}"
        return int.from_bytes(hashlib.blake2b(known.encode(), digest_size=8).digest())

    def loss(self, kind: LossKind, detail: str = "", times: int = 1) -> Loss:
        pids = (self.pid,) if self.pid else ()
        return Loss(self.source, kind, self.attached_at, min(times, 2**32), pids, detail)


def find_losses(
    header: Header | None, entries: list[Entry], writer: Writer, final: bool
) -> list[Loss]:
    """`final` says that nobody can write any more, so what is unfinished will stay so."""
    losses = []
    unfinished = any(not entry.flags & (_READY | _ABANDONED) for entry in entries)
    if final and (unfinished or not entries):
        losses.append(writer.loss(LossKind.UNFINISHED))
    if header and header.dropped:
        losses.append(writer.loss(LossKind.DROPPED, times=header.dropped))
    flags = 0
    for entry in entries:
        flags |= entry.flags
    return losses + [writer.loss(kind) for flag, kind in _INEXACT.items() if flags & flag]


def read_region(
    reader: RegionReader,
    writer: Writer,
    final: bool,
    find_layout: Callable[[Entry], Layout | None],
    for_summer: bool = False,
) -> Reading:
    """
    Read all of a region or raise. A module for which `find_layout` gives None is skipped. A
    reading `for_summer` leaves its values and its mapped sums `unread`.
    """
    header = reader.header()
    entries = reader.entries(header) if header else []
    reading = Reading(losses=find_losses(header, entries, writer, final))
    ready = [entry for entry in entries if entry.flags & _READY]
    modules = [(entry, layout) for entry in ready if (layout := find_layout(entry))]
    scopes: dict[int, int] = {}
    for entry, layout in modules:
        if scopes.setdefault(entry.target_id, scope_of(layout.build)) != scope_of(layout.build):
            scopes[entry.target_id] = UNKNOWN
    for entry, layout in modules:
        series = _read_module(reader, entry, layout, writer)
        unread = reading.unread.setdefault(series.key, Unread()) if for_summer else Unread()
        unread.slots += read_slots(reader, entry, scopes if layout.targets else None)
        for name in (name for name, rule in layout.rules.items() if rule == Rule.SUM):
            if for_summer and not series.segments[name].flags.writeable:
                unread.sums[name].append(series.segments.pop(name))
            else:
                series.add_peak(name, checked_peak(int(series.segments[name].max())))
        if not for_summer:
            unread.add_to(series)
        reading.series.absorb(series)
    return reading


def _read_module(reader: RegionReader, entry: Entry, layout: Layout, writer: Writer) -> Series:
    segments = read_segments(reader, entry, layout, writer.identity(entry))
    path = reader.bytes(entry.path, entry.path_size)
    return Series(
        source=writer.source,
        layout=layout,
        segments=segments,
        since=writer.attached_at,
        runs=0 if entry.flags & _CONTINUED else 1,
        paths=(path,) if path and b"\0" not in path else (),
    )
