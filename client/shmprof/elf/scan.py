"""The passes over code and .gcno files in client/c/scan. The caller checks every range."""

import ctypes
import mmap
import os
from collections.abc import Callable
from enum import IntFlag

_library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libscan.so"))
_Decoder = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_size_t)
_NODES, _NODE_SIZE = 1 << 16, 1024


class Writes(IntFlag):
    PLAIN = 1
    EXACT = 2


def find_writes(code: bytes, first: int, end: int) -> Writes:
    """How the code seems to write to the words in this range, which counts from its start."""
    limits = (ctypes.c_size_t(len(code)), ctypes.c_int64(first), ctypes.c_int64(end))
    return Writes(_library.find_writes(code, *limits))


def mark_instructions(
    code: bytes, starts: bytes, ends: bytes, decode: Callable[[int], int]
) -> bytearray:
    """`starts` and `ends` are arrays of 64-bit offsets. scan.c says what `decode` gives."""
    marks = bytearray(len(code))
    nodes = mmap.mmap(-1, _NODES * _NODE_SIZE, mmap.MAP_PRIVATE)
    _library.mark_instructions(
        ctypes.byref(ctypes.c_char.from_buffer(marks)),
        *(code, starts, ends, ctypes.c_size_t(len(starts) // 8)),
        *(ctypes.byref(ctypes.c_char.from_buffer(nodes)), ctypes.c_size_t(_NODES)),
        _Decoder(decode),
    )
    return marks


def pack_notes(data: bytes, at: int, unit: int, is_short: bool) -> list[bytes] | None:
    """The four outputs that notes.c makes of the records from `at` on, or None for damaged ones."""
    room = 2 * len(data) + 16
    buffer = mmap.mmap(-1, 4 * room, mmap.MAP_PRIVATE)
    base = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
    starts = range(0, 4 * room, room)
    ends = (ctypes.c_size_t * 4)(*(base + start for start in starts))
    if not _library.pack_notes(ends, data, *map(ctypes.c_size_t, (at, len(data), unit)), is_short):
        return None
    return [buffer[start : end - base] for start, end in zip(starts, ends, strict=True)]
