"""The kernels of daemon/c for words and value tables, with the checks that make them safe."""

import ctypes
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shmprof.profile.arrays import Indices, Words
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.region import LANE_PAGE, LANES, ROW_PAGES

_library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libkernels.so"))

Argument = NDArray[Any] | bytes | int


@functools.cache
def _kernel(name: str) -> Callable[..., int]:
    kernel = _library[name]
    kernel.restype = ctypes.c_int64
    return kernel


def _as_word(argument: Argument) -> int:
    if isinstance(argument, int):
        return argument
    array = np.frombuffer(argument, np.uint8) if isinstance(argument, bytes) else argument
    assert array.flags.c_contiguous
    return array.ctypes.data


def call(name: str, *arguments: Argument) -> int:
    """Call a kernel. The GIL is released while it runs."""
    return _kernel(name)(*(ctypes.c_size_t(_as_word(one)) for one in arguments))


def as_struct(*members: Argument) -> Words:
    """Pack numbers and array addresses as a C struct. The caller must keep the arrays alive."""
    return np.array([_as_word(one) for one in members], np.uint64)


def check_ranges(starts: Indices, sizes: Indices, end: int) -> None:
    if len(starts) and (min(starts.min(), sizes.min()) < 0 or (sizes > end - starts).any()):
        raise IndexError("a range lies outside its array")


def sum_words(total: Words, arrays: Sequence[Words], first: int, end: int) -> Words:
    """Add a range of each array to `total`, and return each array's largest word in it."""
    assert 0 <= first <= end <= total.nbytes // 8 and total.flags.writeable
    assert all(one.nbytes == total.nbytes for one in arrays)
    peaks = np.zeros(len(arrays), np.uint64)
    call("sum_words", total, as_struct(*arrays), len(arrays), first, end, peaks)
    return peaks


def find_lane_pages(fd: int, offset: int, rows: int, used: int) -> NDArray[np.uint8]:
    """For each row of the area at `offset`, tell which of its first `used` pages hold data."""
    present = np.empty((rows, used), np.uint8)
    call("find_lane_pages", as_struct(fd, offset, used, present, 0, 0), rows)
    return present


@dataclass
class Lanes:
    """
    A module's area in an open file. `present` is from `find_lane_pages`. `mapping` is the whole
    area, if it may be mapped. `counters` has what the module counted outside its lanes.
    """

    fd: int
    offset: int
    present: NDArray[np.uint8]
    mapping: Words | None
    counters: Words | None = None

    @property
    def size(self) -> int:
        """Of one lane, in bytes."""
        return len(self.present) * LANE_PAGE

    def as_struct(self) -> Words:
        used = self.present.shape[1]
        assert used <= LANES and (self.counters is None or self.counters.nbytes == self.size)
        assert self.mapping is None or self.mapping.nbytes == self.size * ROW_PAGES
        arrays = (0 if one is None else one for one in (self.mapping, self.counters))
        return as_struct(self.fd, self.offset, used, self.present, *arrays)


def sum_lanes(total: Words, areas: Sequence[Lanes], first: int, end: int) -> Words:
    """Add a range of each area's rows to `total`, and return each area's largest sum in it."""
    assert 0 <= first <= end <= total.nbytes // LANE_PAGE and total.flags.writeable
    assert all(one.size == total.nbytes for one in areas)
    structs, peaks = (
        np.array([one.as_struct() for one in areas]),
        np.zeros(len(areas), np.uint64),
    )
    if not call("sum_lanes", total, structs, len(areas), first, end, peaks):
        raise MalformedError("the region has been cut short")
    return peaks


def pack_words(words: Words) -> tuple[bytes, int, bytes]:
    """Return a bitmap of the nonzero words, the width in bytes they need, and their values."""
    assert words.dtype == np.uint64
    present, values = np.empty((words.size + 7) // 8, np.uint8), np.empty(words.nbytes, np.uint8)
    width = as_struct(0)
    size = call("pack_words", present, values, width, np.ascontiguousarray(words), words.size)
    return present.tobytes(), int(width[0]), values[:size].tobytes()


def unpack_words(length: int, present: bytes, width: int, values: bytes) -> Words:
    if len(present) != (length + 7) // 8 or width not in (1, 2, 4, 8):
        raise MalformedError("a segment does not match its manifest")
    words = np.zeros(length, np.uint64)
    if not call("unpack_words", words, length, present, values, len(values), width):
        raise MalformedError("a segment's values do not match its bitmap")
    return words


def gather_ranges(array: NDArray[Any], starts: Indices, lengths: Indices) -> NDArray[Any]:
    """The ranges' items, end to end."""
    assert starts.shape == lengths.shape and starts.dtype == lengths.dtype == np.int64
    check_ranges(starts, lengths, len(array))
    gathered, size = np.empty(lengths.sum(), array.dtype), array.itemsize
    call("gather_ranges", gathered, array, starts * size, lengths * size, len(starts))
    return gathered


def _rows(rows: Words) -> Words:
    assert rows.shape[1:] == (4,)
    return np.ascontiguousarray(rows, np.uint64)


def _cut(rows: Words, length: int) -> Words:
    """Shrink the array in place, which frees the rest of its memory."""
    rows.resize((length, 4), refcheck=False)
    return rows


def tidy_rows(rows: Words) -> Words:
    """Turn rows that are sorted by site into a table. This reuses and resizes the array."""
    rows = _rows(rows)
    assert rows.flags.owndata and rows.flags.writeable
    return _cut(rows, call("tidy_rows", rows, len(rows)))


def add_tables(one: Words, other: Words) -> Words:
    rows = np.empty((len(one) + len(other), 4), np.uint64)
    return _cut(rows, call("add_tables", rows, _rows(one), len(one), _rows(other), len(other)))


class Slots:
    """A module's value slots in a region. If they hold call targets, `scopes` maps their ids."""

    def __init__(self, levels: list[Words], sites: int, scopes: Mapping[int, int] | None) -> None:
        assert all(level.nbytes == 32 * sites for level in levels)
        self.levels, self.sites = levels, sites
        self._addresses = as_struct(*levels)
        self._targets = np.array([(0, 0), *sorted((scopes or {}).items())], np.uint64)
        targets = 0 if scopes is None else self._targets
        self.struct = as_struct(self._addresses, len(levels), targets, len(self._targets))


def add_slots(
    regions: Sequence[Slots], first: int, end: int, add: Callable[[Words, Words], Words]
) -> Words:
    """Sum a range of sites over the regions. `add` merges in rows that the sum lacks so far."""
    assert all(0 <= first <= end <= one.sites for one in regions)
    structs, table = np.array([one.struct for one in regions]), np.zeros((0, 4), np.uint64)
    room = (max(len(one.levels) for one in regions) + 2) * (end - first)
    while len(structs):
        rest, count = np.empty((room, 4), np.uint64), as_struct(len(structs))
        length = call("add_slots", table, len(table), rest, structs, count, first, end)
        if length < 0:
            raise MalformedError("a value table has been overwritten")
        if length:
            table = add(table, rest[:length]) if len(table) else _cut(rest, length)
        structs = structs[count[0] :]
    return table
