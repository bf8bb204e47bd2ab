"""The C kernels of daemon/c, each with the checks that make it safe to call."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shmprof.profile.arrays import Indices, Words
from shmprof.protocol.errors import MalformedError

LIBRARY = os.path.join(os.path.dirname(__file__), "libkernels.so")

_library = ctypes.CDLL(LIBRARY)
for _name in ("tidy_rows", "add_tables", "read_slots", "find_records"):
    getattr(_library, _name).restype = ctypes.c_int64


def _call(name: str, *arguments: NDArray[Any] | int) -> int:
    assert all(isinstance(one, int) or one.flags.c_contiguous for one in arguments)
    words = (one if isinstance(one, int) else one.ctypes.data for one in arguments)
    result: int = getattr(_library, name)(*map(ctypes.c_size_t, words))
    return result


def _addresses(arrays: Sequence[Words], size: int) -> Words:
    assert all(one.nbytes == size and one.flags.c_contiguous for one in arrays)
    return np.array([one.ctypes.data for one in arrays], np.uint64)


def _inside(array: NDArray[Any], starts: Indices, sizes: Indices) -> Indices:
    starts = np.ascontiguousarray(starts, np.int64)
    assert starts.shape == sizes.shape and sizes.dtype == np.int64
    if len(starts) and (
        min(starts.min(), sizes.min()) < 0 or (sizes > array.nbytes - starts).any()
    ):
        raise IndexError("a range lies outside its array")
    return starts


def sum_words(total: Words, sources: Sequence[Words], first: int, end: int) -> Words:
    """Adds a range of each source to `total`, and returns the largest word of each there."""
    assert 0 <= first <= end <= total.nbytes // 8 and total.flags.writeable
    peaks = np.zeros(len(sources), np.uint64)
    _call("sum_words", total, _addresses(sources, total.nbytes), len(sources), first, end, peaks)
    return peaks


def copy_ranges(
    to: NDArray[Any], to_starts: Indices, source: NDArray[Any], starts: Indices, sizes: Indices
) -> None:
    """Starts and sizes are in bytes."""
    assert to.flags.writeable
    to_starts, starts = _inside(to, to_starts, sizes), _inside(source, starts, sizes)
    _call("copy_ranges", to, to_starts, source, starts, np.ascontiguousarray(sizes), len(sizes))


def hash_names(text: bytes, starts: Indices, sizes: Indices) -> Words:
    """The first half of each range's MD5."""
    keys, data = np.empty(len(starts), np.uint64), np.frombuffer(text, np.uint8)
    _call("hash_names", keys, data, _inside(data, starts, sizes), sizes, len(keys))
    return keys


def find_records(data: bytes, at: int, unit: int) -> Indices | None:
    """Where the body of each of GCC's records starts, or None if the last is cut short."""
    starts = np.empty(len(data) // 8, np.int64)
    count = _call("find_records", starts, np.frombuffer(data, np.uint8), at, len(data), unit)
    return starts[:count] if count >= 0 else None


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
    return _cut(rows, _call("tidy_rows", rows, len(rows)))


def add_tables(one: Words, other: Words) -> Words:
    rows = np.empty((len(one) + len(other), 4), np.uint64)
    return _cut(rows, _call("add_tables", rows, _rows(one), len(one), _rows(other), len(other)))


def read_slots(levels: Sequence[Words], sites: int, scopes: Mapping[int, int] | None) -> Words:
    """A table from a region's rows of slots. With `scopes`, by id, its values are targets."""
    rows = np.empty(((len(levels) + 2) * sites, 4), np.uint64)
    targets = np.array([(0, 0), *sorted((scopes or {}).items())], np.uint64)
    slots = (_addresses(levels, 32 * sites), len(levels), sites)
    length = _call("read_slots", rows, *slots, 0 if scopes is None else targets, len(targets))
    if length < 0:
        raise MalformedError("a value table has been overwritten")
    return _cut(rows, length)
