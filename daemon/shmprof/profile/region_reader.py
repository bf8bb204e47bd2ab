"""
Reads a region, whose writer may be running, dead or hostile.

Regions are read with aligned preads, which do not tear a word that is being written. A mapping
would crash the reader if the file shrank, and would allocate every hole that it touched. Mapping is
faster, though, so large arrays in sealed files are mapped, and their holes are never read.
"""

import errno
import hashlib
import itertools
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from shmprof.profile.arrays import Words
from shmprof.profile.bundles import unbundle
from shmprof.profile.copies import Load, count_processes, runs_of
from shmprof.profile.kernels import Lanes, find_lane_pages
from shmprof.profile.level_reader import LevelReader
from shmprof.profile.levels import keep_of
from shmprof.profile.mappings import Mappings
from shmprof.profile.module_reader import read_segments, read_slots, take_lanes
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
    LANE_PAGE,
    LANES,
    MAX_VALUES_PER_SITE,
    PATH_SIZE,
    POOL_SEATS,
    REGION_MAGIC,
    REGION_VERSION_WITH_BUNDLES,
    ROW_PAGES,
    SEAT,
    SLOT,
    SPARE_SEATS,
    WORD_SIZE,
    Entry,
    EntryFlag,
    Header,
)
from shmprof.protocol.source import Source
from shmprof.system.locks import find_lock

BLOCK_SIZE = 512  # the unit of st_blocks
_WORTH_MAPPING = 1 << 20

_INEXACT = {
    EntryFlag.COPIED.value: LossKind.COPIED,
    EntryFlag.MERGED.value: LossKind.MERGED,
    EntryFlag.DIVERTED.value: LossKind.DIVERTED,
    EntryFlag.BRANCHED.value: LossKind.BRANCHED,
    EntryFlag.SHARED.value: LossKind.SHARED,
    EntryFlag.CROWDED.value: LossKind.CROWDED,
}
_READY, _ABANDONED = EntryFlag.READY.value, EntryFlag.ABANDONED.value
_PLAIN = EntryFlag.PLAIN.value


class RegionReader:
    """
    Borrows a descriptor for one reading by one thread. It trusts only `size`, and raises
    MalformedError for anything in the region that does not fit it.
    """

    def __init__(self, fd: int, size: int, mappings: Mappings | None = None) -> None:
        """Give `mappings` only for a file that cannot shrink."""
        self._fd = fd
        self._mappings = mappings
        self._size = size
        self._lanes_read = 0

    def header(self) -> Header | None:
        """None until the client has written it."""
        header = Header._make(HEADER.unpack(self.bytes(0, HEADER.size)))
        if header.version == 0 and header.magic in (REGION_MAGIC, bytes(len(REGION_MAGIC))):
            return None
        if header.magic != REGION_MAGIC:
            raise MalformedError("the region's header has been overwritten")
        if header.version > REGION_VERSION_WITH_BUNDLES:
            raise VersionError("the region", header.version, REGION_VERSION_WITH_BUNDLES)
        return header

    def entries(self, header: Header) -> list[Entry]:
        """Return the modules' entries, oldest first, with a bundle's members in its place."""
        return [one for entry in self.linked(header) for one in unbundle(entry, self.bytes)]

    def linked(self, header: Header) -> list[Entry]:
        """Return the entries, oldest first. Their sizes must fit the region, to bound work."""
        entries: dict[int, Entry] = {}
        offset, claimed = header.newest_entry, 0
        while offset:
            entry = Entry(*ENTRY.unpack(self.bytes(offset, ENTRY.size)))
            claimed += max(ENTRY_ALIGNMENT, entry.manifest_size) + entry.words * WORD_SIZE
            claimed += entry.sites * entry.values_per_site * SLOT.size
            too_long = entry.path_size > PATH_SIZE or entry.values_per_site > MAX_VALUES_PER_SITE
            if too_long or claimed > self._size or offset % ENTRY_ALIGNMENT or offset in entries:
                raise MalformedError("the region's directory claims more than the region holds")
            entries[offset] = entry
            offset = entry.older_entry
        return list(reversed(entries.values()))

    def seat_starts(self, header: Header) -> list[int]:
        """The offsets at which the seats begin, in order."""
        count = min(header.seats, POOL_SEATS if header.pool else SPARE_SEATS)
        seats = SEAT.iter_unpack(self.bytes(HEADER.size, count * SEAT.size))
        return sorted(start * ENTRY_ALIGNMENT for _, start, *_ in seats)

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

    def lanes(self, offset: int, length: int, used: int) -> Lanes:
        """The first `used` lanes of the area at `offset`, each of which has `length` words."""
        rows, rest = divmod(length * WORD_SIZE, LANE_PAGE)
        size = rows * ROW_PAGES * LANE_PAGE
        self._check(offset, size)
        self._lanes_read += size
        if rest or offset % LANE_PAGE or used > LANES or self._lanes_read > self._size:
            raise MalformedError("a module's lanes do not fit the region")
        status = os.fstat(self._fd)
        if status.st_size < offset + size:
            raise MalformedError("the region has been cut short")
        mappings = self._mappings
        if not mappings or length * WORD_SIZE < _WORTH_MAPPING:
            return Lanes(self._fd, offset, find_lane_pages(self._fd, offset, rows, used), None)
        mapping = mappings.find(offset, size)
        if mapping is None:
            mappings.lane_pages.pop(offset, None)
            mapping = mappings.add(self._fd, offset, size, self._size)
        # A memfd's block count grows with each page, so an unchanged count means the same holes.
        blocks, present = mappings.lane_pages.get(offset, (0, None))
        if present is None or (blocks, present.shape) != (status.st_blocks, (rows, used)):
            present = find_lane_pages(self._fd, offset, rows, used)
            mappings.lane_pages[offset] = status.st_blocks, present
        return Lanes(self._fd, offset, present, mapping)

    def checksum(self) -> int | None:
        """Of all that the file holds, or None if that is so much that a reading costs no more."""
        status = os.fstat(self._fd)
        if status.st_blocks * BLOCK_SIZE > _WORTH_MAPPING:
            return None
        checksum = zlib.crc32(b"%d" % status.st_size)
        for start, end in self._extents(0, self._size):
            if end - start > _WORTH_MAPPING:  # the file system does not tell holes
                return None
            checksum = zlib.crc32(
                self.bytes(start, end - start), zlib.crc32(b"%d" % start, checksum)
            )
        return checksum

    def is_locked(self, byte: int) -> bool:
        return find_lock(self._fd, byte, byte + 1) is not None

    def is_zero(self, offset: int, size: int) -> bool:
        start = [(0, min(size, ENTRY_ALIGNMENT))]  # most nonzero arrays show it here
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
    tags: frozenset[str] = frozenset()  # of the windows that it was started in

    def identity(self, entry: Entry) -> int:
        """Return an id for the entry's trace that looks random but is stable across readings."""
        known = f"{self.pid} {self.attached_at} {entry.live}"
        return int.from_bytes(hashlib.blake2b(known.encode(), digest_size=8).digest())

    def loss(self, kind: LossKind, detail: str = "", times: int = 1) -> Loss:
        pids = (self.pid,) if self.pid else ()
        return Loss(self.source, kind, self.attached_at, min(times, 2**32), pids, detail)


def find_losses(
    header: Header | None, entries: list[Entry], writer: Writer, final: bool
) -> list[Loss]:
    """`final` means that the region has no writer left, so an unfinished entry is a loss."""
    losses = []
    unfinished = any(not entry.flags & (_READY | _ABANDONED) for entry in entries)
    if final and (unfinished or not (entries or (header and header.pool))):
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
    seen_threads: int = 0,
    between_modules: Callable[[], None] = lambda: None,
) -> Reading:
    """
    Read all of a region, or raise. A module for which `find_layout` returns None is skipped. With
    `for_summer`, values, lanes and mapped arrays are left in `unread`, for a Summer to add up in
    one pass. `seen_threads` is used if the header records no threads.
    """
    header = reader.header()
    entries = reader.entries(header) if header else []
    reading = Reading(losses=find_losses(header, entries, writer, final))
    threads = (header and header.threads) or seen_threads
    ready = [entry for entry in entries if entry.flags & _READY]
    modules = [(entry, layout) for entry in ready if (layout := find_layout(entry))]
    scopes: dict[int, int] = {}
    for entry, layout in modules:
        if scopes.setdefault(entry.target_id, scope_of(layout.build)) != scope_of(layout.build):
            scopes[entry.target_id] = UNKNOWN
    loads: defaultdict[SeriesKey, list[Load]] = defaultdict(list)
    levels = LevelReader(reader, header, entries)
    for entry, layout in modules:
        between_modules()
        series = _read_module(reader, entry, layout, writer)
        loads[series.key].append((entry, series.paths))
        if keep := keep_of(layout):
            series.levels = levels.read(entry, keep)
        series.racing_threads = threads if entry.flags & _PLAIN else 0
        unread = reading.unread.setdefault(series.key, Unread()) if for_summer else Unread()
        unread.slots += read_slots(reader, entry, scopes if layout.targets else None)
        if entry.lanes:
            unread.lanes[layout.runs[0].segment].append(take_lanes(reader, entry, series))
        for name in (name for name in [*series.segments] if layout.rules.get(name) == Rule.SUM):
            if for_summer and not series.segments[name].flags.writeable:
                unread.sums[name].append(series.segments.pop(name))
            else:
                series.add_peak(name, checked_peak(int(series.segments[name].max())))
        if not for_summer:
            unread.add_to(series)
        reading.series.absorb(series)
    if header and len(loads) < len(modules):
        seat_starts = reader.seat_starts(header)
        for key, own in loads.items():
            reading.series[key].runs = count_processes(own, seat_starts)
    return reading


def _read_module(reader: RegionReader, entry: Entry, layout: Layout, writer: Writer) -> Series:
    segments = read_segments(reader, entry, layout, writer.identity(entry))
    path = reader.bytes(entry.path, entry.path_size)
    return Series(
        source=writer.source,
        layout=layout,
        segments=segments,
        since=writer.attached_at,
        runs=runs_of(entry),
        paths=(path,) if path and b"\0" not in path else (),
    )
