"""Read-only mappings of a file that cannot shrink, kept from one reading to the next."""

import ctypes
import mmap
import weakref

import numpy as np
from numpy.typing import NDArray

from shmprof.profile.arrays import Words

# Call libc directly, because each of Python's own mmap objects keeps a descriptor open.
_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class Mappings:
    """
    Owns the cached mappings of one file, which never total more than the file's size. A range is
    unmapped when its last array is freed. One thread at a time may use it.
    """

    def __init__(self) -> None:
        self._kept: dict[tuple[int, int], Words] = {}
        # For each area of lanes: how many blocks the file had, and which pages held data then.
        self.lane_pages: dict[int, tuple[int, NDArray[np.uint8]]] = {}

    def find(self, offset: int, size: int) -> Words | None:
        return self._kept.get((offset, size))

    def add(self, fd: int, offset: int, size: int, file_size: int) -> Words | None:
        """None if the range cannot be mapped."""
        if size + sum(kept for _, kept in self._kept) > file_size:
            self.clear()
        skipped = offset % mmap.PAGESIZE
        start = _libc.mmap(
            None, skipped + size, mmap.PROT_READ, mmap.MAP_SHARED, fd, offset - skipped
        )
        if start == -1:
            return None
        memory = (ctypes.c_char * size).from_address(start + skipped)
        weakref.finalize(memory, _libc.munmap, start, skipped + size)
        self._kept[offset, size] = np.frombuffer(memoryview(memory).toreadonly(), np.uint64)
        return self._kept[offset, size]

    def clear(self) -> None:
        self._kept.clear()
        self.lane_pages.clear()
