"""The three kinds of memory behind a region: memfd, POSIX shared memory, and a file."""

import contextlib
import mmap
import os
import re
import resource
from collections.abc import Iterator
from typing import NamedTuple

import posix_ipc

from shmprof.protocol.region import REGION_NAME, SPARE_SIZE
from shmprof.system.output import sync_directory
from shmprof.transport.descriptor import Descriptor
from shmprof.transport.memory import create_memfd

SHM_DIRECTORY = "/dev/shm"

# A named region is allocated in full, so unlike a memfd's its spare room costs memory or disk.
_NAMED_SPARE_SIZE = 1 << 20


class Name(NamedTuple):
    """The parts of a region's file name. They suffice to recover a region that has no record."""

    backing: str
    owner: int
    region: int


def spare_size(backing: str, needed: int) -> int:
    """The room after `needed` bytes. The limit on the size of files holds for a memfd too."""
    size = SPARE_SIZE if backing == "memfd" else _NAMED_SPARE_SIZE
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    if limit == resource.RLIM_INFINITY:
        return size
    return max(0, min(size, (limit - needed) // mmap.PAGESIZE * mmap.PAGESIZE))


class Backings:
    """
    Creates and removes the files behind regions. It is immutable, so any thread may use it.
    `instance` distinguishes this daemon's shm objects from those of other daemons.
    """

    def __init__(self, directory: str, instance: str) -> None:
        self._directories = {"file": directory, "shm": SHM_DIRECTORY}
        self._prefix = f"{REGION_NAME}-{instance}"

    def create(self, name: Name, size: int, is_sparse: bool) -> Descriptor:
        """In a sparse region, the client allocates each page but the header before it writes."""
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
            os.posix_fallocate(file.fileno(), 0, mmap.PAGESIZE if is_sparse else size)
            if is_sparse:
                os.ftruncate(file.fileno(), size)
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        except OSError:
            file.close()
            self.remove(name)
            raise
        return file

    def open(self, name: Name) -> Descriptor | None:
        """Return None if the file is gone or is not ours, since anyone can write to /dev/shm."""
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
        """Sync the directory, so a power cut cannot restore a region that has been folded."""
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
