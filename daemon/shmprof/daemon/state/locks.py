"""The locks on a region's bytes, which say who uses it."""

from shmprof.protocol.region import FIRST_SEAT_BYTE, POOL_SEATS
from shmprof.system.locks import find_lock, lock_byte
from shmprof.transport.descriptor import Descriptor


def lock(file: Descriptor, byte: int) -> None:
    """The lock lasts as long as the open file description does."""
    lock_byte(file.fileno(), byte)


def is_locked(file: Descriptor, byte: int) -> bool:
    return find_lock(file.fileno(), byte, byte + 1) is not None


def seat_holders(pool: Descriptor) -> list[int]:
    """The pids as this process sees them, with 0 for each process that it cannot see."""
    pids, ranges = [], [(FIRST_SEAT_BYTE, FIRST_SEAT_BYTE + POOL_SEATS)]
    while ranges:
        start, end = ranges.pop()
        if start < end and (found := find_lock(pool.fileno(), start, end)):
            first, length, pid = found
            pids.append(max(pid, 0))
            ranges += [(start, first), (first + length if length else end, end)]
    return sorted({*pids} - {0}) + [0] * pids.count(0)
