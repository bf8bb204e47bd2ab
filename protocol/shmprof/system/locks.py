"""Locks on the bytes of a file."""

import fcntl
import os
import struct

# Some Python builds lack these constants.
_F_OFD_GETLK, _F_OFD_SETLK = 36, 37
_FLOCK = struct.Struct("hhqqi4x")


def lock_byte(fd: int, byte: int) -> None:
    """The lock lasts as long as the open file description does."""
    fcntl.fcntl(fd, _F_OFD_SETLK, _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, byte, 1, 0))


def find_lock(fd: int, start: int, end: int) -> tuple[int, int, int] | None:
    """The start, the length and the pid of any one lock in the range."""
    query = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, end - start, 0)
    kind, _, first, length, pid = _FLOCK.unpack(fcntl.fcntl(fd, _F_OFD_GETLK, query))
    return None if kind == fcntl.F_UNLCK else (first, length, pid)
