"""A region that the daemon holds."""

import fcntl
import os
import struct
from dataclasses import dataclass, field

from shmprof.profile.mappings import Mappings
from shmprof.profile.region_reader import RegionReader, Writer
from shmprof.transport.descriptor import Descriptor

# Some Python builds lack these constants.
_F_OFD_GETLK, _F_OFD_SETLK = 36, 37
_FLOCK = struct.Struct("hhqqi4x")


@dataclass(eq=False)
class Region:
    """
    `size` is the file's and `charge` what counts against its owner's limit. `children` counts the
    announcements that named it as their parent, and `births` is what its header claimed at the last
    census. `keys` are the manifests that it may refer to; a family shares one set. `file` is None
    for a region that a restart could not find, and `out_of_reach` says that its process may live.
    """

    id: int
    writer: Writer
    backing: str
    size: int
    charge: int
    inode: int
    boot: str
    file: Descriptor | None = None
    device: int = 0
    out_of_reach: bool = False
    children: int = 0
    births: int = 0
    keys: set[bytes] = field(default_factory=set)
    mappings: Mappings = field(default_factory=Mappings)

    @property
    def owner(self) -> int:
        return self.writer.source.owner

    @property
    def identity(self) -> tuple[int, int, int]:
        """Memfds, /dev/shm and the state directory each number their inodes by themselves."""
        return self.owner, self.device, self.inode

    def reader(self) -> RegionReader:
        assert self.file is not None
        sealed = self.backing == "memfd"
        return RegionReader(self.file.fileno(), self.size, self.mappings if sealed else None)

    def close(self) -> None:
        self.mappings.clear()
        if self.file:
            self.file.close()

    def has_writer(self) -> bool:
        """
        The description that a client maps carries a lock. A mapping keeps it through fork and
        through closing every descriptor, and the kernel drops it when the last one is gone. A
        closed socket or a pidfd would report a death while a daemonised grandchild still writes.
        """
        if self.file is None:
            return self.out_of_reach and _exists(self.writer.pid)
        query = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 1, 0)
        answer = fcntl.fcntl(self.file.fileno(), _F_OFD_GETLK, query)
        return bool(_FLOCK.unpack(answer)[0] != fcntl.F_UNLCK)


def _exists(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def open_for_writer(file: Descriptor) -> Descriptor:
    """A description for the client, with the lock that `has_writer` looks for."""
    granted = file.reopen(os.O_RDWR)
    try:
        fcntl.fcntl(
            granted.fileno(), _F_OFD_SETLK, _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, 0, 1, 0)
        )
    except OSError:
        granted.close()
        raise
    return granted
