"""The kernels of daemon/c for names and .profdata files, with the checks that make them safe."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shmprof.profile.arrays import Indices, Words
from shmprof.profile.kernels import as_struct, call, check_ranges

_SMALL_COUNTS = 1 << 12


def hash_names(text: bytes, starts: Indices, sizes: Indices) -> Words:
    """The first half of each range's MD5."""
    assert starts.shape == sizes.shape and starts.dtype == sizes.dtype == np.int64
    check_ranges(starts, sizes, len(text))
    keys = np.empty(len(starts), np.uint64)
    call("hash_names", keys, text, starts, sizes, len(keys))
    return keys


class KeyIndex:
    def __init__(self, keys: Words) -> None:
        assert keys.dtype == np.uint64 and len(keys) < 1 << 31
        bits, factor = len(keys).bit_length() + 1, int.from_bytes(os.urandom(8)) | 1
        self._index = (np.zeros(1 << bits, np.uint32), bits, factor, keys)
        call("index_keys", *self._index, len(keys))

    def find(self, wanted: Words) -> Indices:
        """The position of each, or -1."""
        found, wanted = np.empty(len(wanted), np.int64), np.ascontiguousarray(wanted, np.uint64)
        call("find_keys", *self._index, found, wanted, len(wanted))
        return found


def tally_counters(functions: NDArray[np.void], counters: Words) -> tuple[Words, Words, list[int]]:
    """
    The distinct counts in rising order, how often each occurs, and the largest of the functions'
    first counters and of their others.
    """
    check_ranges(functions["start"], functions["length"], len(counters))
    times, peaks = np.zeros(_SMALL_COUNTS, np.uint64), np.zeros(2, np.uint64)
    large = np.empty(functions["length"].sum(), np.uint64)
    into = (times, len(times), large, peaks)
    length = call("tally_counters", *into, functions, len(functions), counters)
    small = np.flatnonzero(times)
    large, large_times = np.unique(large[:length], return_counts=True)
    return (
        np.concatenate([small.astype(np.uint64), large]),
        np.concatenate([times[small], large_times.astype(np.uint64)]),
        peaks.tolist(),
    )


def write_buckets(
    functions: NDArray[np.void],
    names: tuple[bytes, Indices, Indices],
    counters: Words,
    bitmap: NDArray[np.uint8] | None,
    table: Words,
    offsets: Words,
    margins: tuple[int, int],
) -> NDArray[Any]:
    """
    The hash table's buckets, padded to a word, between zeroed `margins`. `offsets` gets where each
    starts. `names` is a text, with each function's start and size in it.
    """
    check_ranges(names[1], names[2], len(names[0]))
    check_ranges(functions["start"], functions["length"], len(counters))
    if bitmap is not None:
        check_ranges(functions["bitmap_start"], functions["bitmap_length"], len(bitmap))
    assert len(names[1]) == len(functions) and functions["first_site"].min(initial=0) == 0
    sites = int(functions["first_site"].max(initial=0)) + 3 * int(functions["sites"].max(initial=0))
    row_starts = np.cumsum(np.bincount(table[:, 0].view(np.int64) + 1, minlength=sites + 1))
    bits = b"" if bitmap is None else bitmap
    profile = as_struct(functions, len(functions), *names, counters, bits, table, row_starts)

    size = sum(margins) + len(names[0]) + counters.nbytes + table.nbytes + 80 * len(functions)
    while True:  # a second time if that guess is too small
        data = np.zeros(size, np.uint8)
        into = (data, size, margins[0], offsets, len(offsets))
        end = call("write_buckets", *into, profile, bitmap is not None)
        if (size := end + -end % 8 + margins[1]) <= len(data):
            return data[:size]
