"""The kernels of daemon/c for words and value tables, with the checks that make them safe."""

import ctypes
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shmprof.profile.arrays import Indices, Words
from shmprof.protocol.errors import MalformedError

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
    """Other threads run meanwhile."""
    return _kernel(name)(*(ctypes.c_size_t(_as_word(one)) for one in arguments))


def as_struct(*members: Argument) -> Words:
    """Numbers and addresses. The caller keeps alive what those point to."""
    return np.array([_as_word(one) for one in members], np.uint64)


def check_ranges(starts: Indices, sizes: Indices, end: int) -> None:
    if len(starts) and (min(starts.min(), sizes.min()) < 0 or (sizes > end - starts).any()):
        raise IndexError("a range lies outside its array")


def sum_words(total: Words, sources: Sequence[Words], first: int, end: int) -> Words:
    """Adds a range of each source to `total`, and returns the largest word of each there."""
    assert 0 <= first <= end <= total.nbytes // 8 and total.flags.writeable
    assert all(one.nbytes == total.nbytes for one in sources)
    peaks = np.zeros(len(sources), np.uint64)
    call("sum_words", total, as_struct(*sources), len(sources), first, end, peaks)
    return peaks


def pack_words(words: Words) -> tuple[bytes, int, bytes]:
    """A bit for each word that is not zero, the bytes that the widest needs, and those words."""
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


def gather_ranges(source: NDArray[Any], starts: Indices, lengths: Indices) -> NDArray[Any]:
    """The ranges' items, end to end."""
    assert starts.shape == lengths.shape and starts.dtype == lengths.dtype == np.int64
    check_ranges(starts, lengths, len(source))
    gathered, size = np.empty(lengths.sum(), source.dtype), source.itemsize
    call("gather_ranges", gathered, source, starts * size, lengths * size, len(starts))
    return gathered


def _rows(rows: Words) -> Words:
    assert rows.shape[1:] == (4,)
    return np.ascontiguousarray(rows, np.uint64)


def _cut(rows: Words, length: int) -> Words:
    """In place, so that the rest is given back."""
    rows.resize((length, 4), refcheck=False)
    return rows


def tidy_rows(rows: Words) -> Words:
    """Takes over a new array of rows in the order of their sites, and makes it a table."""
    rows = _rows(rows)
    return _cut(rows, call("tidy_rows", rows, len(rows)))


def add_tables(one: Words, other: Words) -> Words:
    rows = np.empty((len(one) + len(other), 4), np.uint64)
    return _cut(rows, call("add_tables", rows, _rows(one), len(one), _rows(other), len(other)))


class Slots:
    """A module's values as a region has them. With `scopes`, by id, they are targets."""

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
    """The table of these sites. `add` brings in the rows that a region is the first to have."""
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
