"""The locks on a region's bytes, which say who uses it."""

import fcntl
import os
import struct

from shmprof.protocol.region import FIRST_SEAT_BYTE, POOL_SEATS
from shmprof.transport.descriptor import Descriptor

# Some Python builds lack these constants.
_F_OFD_GETLK, _F_OFD_SETLK = 36, 37
_FLOCK = struct.Struct("hhqqi4x")


def lock(file: Descriptor, byte: int) -> None:
    """The lock lasts as long as the open file description does."""
    fcntl.fcntl(file.fileno(), _F_OFD_SETLK, _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, byte, 1, 0))


def is_locked(file: Descriptor, byte: int) -> bool:
    return _find(file, byte, byte + 1) is not None


def seat_holders(pool: Descriptor) -> list[int]:
    """The pids as this process sees them, with 0 for each process that it cannot see."""
    pids, ranges = [], [(FIRST_SEAT_BYTE, FIRST_SEAT_BYTE + POOL_SEATS)]
    while ranges:
        start, end = ranges.pop()
        if start < end and (found := _find(pool, start, end)):
            first, length, pid = found
            pids.append(max(pid, 0))
            ranges += [(start, first), (first + length if length else end, end)]
    return sorted({*pids} - {0}) + [0] * pids.count(0)


def _find(file: Descriptor, start: int, end: int) -> tuple[int, int, int] | None:
    """The start, the length and the pid of any one lock in the range."""
    query = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, end - start, 0)
    kind, _, first, length, pid = _FLOCK.unpack(fcntl.fcntl(file.fileno(), _F_OFD_GETLK, query))
    return None if kind == fcntl.F_UNLCK else (first, length, pid)
