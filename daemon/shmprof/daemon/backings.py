"""The three kinds of memory behind a region: memfd, POSIX shared memory, and a file."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import posix_ipc

from shmprof.profile.output import sync_directory
from shmprof.protocol.region import REGION_NAME, SPARE_SIZE
from shmprof.transport.descriptor import Descriptor
from shmprof.transport.memory import create_memfd

SHM_DIRECTORY = "/dev/shm"

# Named regions are allocated up front, so their spare room is not free as a memfd's is.
_NAMED_SPARE_SIZE = 1 << 20


class Name(NamedTuple):
    """Says enough to take a region back if its record was lost with the power."""

    backing: str
    owner: int
    region: int


def spare_size(backing: str) -> int:
    return SPARE_SIZE if backing == "memfd" else _NAMED_SPARE_SIZE


class Backings:
    """`directory` holds the file regions. `instance` tells our shm objects from other daemons'."""

    def __init__(self, directory: str, instance: str) -> None:
        self._directories = {"file": directory, "shm": SHM_DIRECTORY}
        self._prefix = f"{REGION_NAME}-{instance}"

    def create(self, name: Name, size: int) -> Descriptor:
        if name.backing == "memfd":
            return create_memfd(REGION_NAME, size)
        if name.backing == "shm":
            try:
                memory = posix_ipc.SharedMemory(
                    f"/{self._base_name(name)}", posix_ipc.O_CREX, 0o600
                )
            except (posix_ipc.Error, ValueError) as error:
                raise OSError(f"shm_open failed: {error}") from error
            file = Descriptor(memory.fd)
        else:
            file = Descriptor(os.open(self._path(name), os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
        try:
            os.fchmod(file.fileno(), 0o600)
            # A write to a hole on a full disk would kill the client with SIGBUS.
            os.posix_fallocate(file.fileno(), 0, size)
        except OSError:
            file.close()
            self.remove(name)
            raise
        return file

    def open(self, name: Name) -> Descriptor | None:
        """None if it is gone. Anyone can make a file in /dev/shm, so it has to be our own."""
        try:
            file = Descriptor(
                os.open(self._path(name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            )
        except OSError:
            return None
        status = os.fstat(file.fileno())
        if status.st_uid == os.geteuid() and status.st_nlink == 1:
            return file
        file.close()
        return None

    def remove(self, name: Name) -> None:
        if name.backing != "memfd":
            with contextlib.suppress(FileNotFoundError, PermissionError):
                os.unlink(self._path(name))

    def sync_removals(self) -> None:
        """So that a power cut cannot bring back a file whose counts are in the totals."""
        sync_directory(self._directories["file"])

    def names(self) -> Iterator[Name]:
        pattern = re.compile(rf"{self._prefix}-(\d+)-([0-9a-f]{{16}})")
        for backing, directory in self._directories.items():
            for entry in os.listdir(directory) if os.path.isdir(directory) else []:
                if found := pattern.fullmatch(entry):
                    yield Name(backing, int(found[1]), int(found[2], 16))

    def _base_name(self, name: Name) -> str:
        return f"{self._prefix}-{name.owner}-{name.region:016x}"

    def _path(self, name: Name) -> str:
        return os.path.join(self._directories[name.backing], self._base_name(name))
