"""
The file `journal`: the records of new regions that are not in processes.db yet.

An attach must leave a record that survives a crash of the daemon, and one write to this file takes
a fifth of the time of a commit. The file is a sequence of msgpack byte strings. Each is a sealed
array of a serial number, the id of the region's parent or nil, and a row of the table `regions`. It
has the version of processes.db.
"""

import contextlib
import errno
import logging
import os
from typing import NamedTuple

import msgpack

from shmprof.daemon.state.database import no_room, sealed, unsealed
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import pack
from shmprof.transport.descriptor import Descriptor
from shmprof.transport.memory import read_payload

log = logging.getLogger(__name__)

Row = tuple[int, bytes, int, float, str, int, int, str, str]


class Added(NamedTuple):
    serial: int
    parent: int | None
    row: Row


class Journal:
    """Owns the file, whose entries it also keeps in `waiting`. One thread at a time may use it."""

    def __init__(self, path: str, copied: int) -> None:
        """`copied` is the last serial number that the database has."""
        self._path = path
        self._end = 0
        self._serial = copied
        self.waiting: list[Added] = []
        try:
            self._file = Descriptor(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        except OSError as error:
            raise no_room(path, error.strerror) from error
        self._load(read_payload(self._file))

    def _load(self, data: bytes) -> None:
        """A kill can cut short only a record whose region was never granted."""
        blobs = msgpack.Unpacker(max_buffer_size=0)
        blobs.feed(data)
        with contextlib.suppress(MalformedError, ValueError, TypeError, msgpack.UnpackException):
            for blob in blobs:
                added = Added(*msgpack.unpackb(unsealed(blob), use_list=False))
                self._end = blobs.tell()
                if added.serial > self._serial:
                    self._serial = added.serial
                    self.waiting.append(added)
        if self._end < len(data):
            log.warning(
                "%s is cut short or damaged, as after a power cut. Processes that attached in the "
                "last daemon's final seconds may be missing",
                self._path,
            )
            os.ftruncate(self._file.fileno(), self._end)

    def append(self, parent: int | None, row: Row) -> None:
        added = Added(self._serial + 1, parent, row)
        data = pack(sealed(pack(added)))
        try:
            if os.pwrite(self._file.fileno(), data, self._end) < len(data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            raise no_room(self._path, error.strerror) from error
        self._end += len(data)
        self._serial = added.serial
        self.waiting.append(added)

    def start_again(self) -> None:
        """Call this when the database has every entry. If they reappear, their numbers say so."""
        self.waiting.clear()
        if self._end:
            self._end = 0
            with contextlib.suppress(OSError):
                os.ftruncate(self._file.fileno(), 0)

    def close(self) -> None:
        self._file.close()
