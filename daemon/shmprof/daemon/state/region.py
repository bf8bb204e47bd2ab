"""A region that the daemon holds."""

import contextlib
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from shmprof.daemon.state import locks
from shmprof.profile.mappings import Mappings
from shmprof.profile.region_reader import RegionReader, Writer
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.losses import Loss
from shmprof.protocol.region import TAG_SHIFT, UNCOUNTED_THREADS, WORD_SIZE, WRITER_BYTE
from shmprof.transport.descriptor import Descriptor

Fingerprint = tuple[int, int, int]


@dataclass(eq=False)
class Region:
    """
    Owns the region's file and mappings. The event loop creates it and updates `children` and
    `lanes_charge`. The counting thread reads its counts, updates what it has seen of the
    process and of its modules, and closes it.
    """

    id: int
    writer: Writer
    backing: str
    size: int
    charge: int  # the bytes that count against the owner's quota
    inode: int
    boot: str
    file: Descriptor | None = None  # None if a restart could not find the file
    device: int = 0
    out_of_reach: tuple[int, ...] = ()  # if the file was not found, the pids that may still use it
    is_pool: bool = False  # it has seats for forked children, and no process of its own
    is_folded: bool = False
    children: int = 0  # the children that have announced their regions
    forks: int = 0  # the children that the header counted at the last inspection
    lanes_charge: int = 0  # the bytes allocated beyond `charge` at the last checkpoint
    seen_threads: int = 0
    seen_at: float = 0.0  # when a daemon last saw its process run, or saw it end
    was_running: bool = True  # at this daemon's last look; False after a restart, until it looks
    keys: set[bytes] = field(default_factory=set)  # of its manifests; shared with forked children
    inspected: tuple[int, int] = (0, 0)  # the state of its directory, when all manifests were known
    listed: tuple[int, int] = (0, 0)  # and when `module_sizes` was worked out
    module_sizes: tuple[int, int] = (0, 0)  # the number of its modules, and of their words
    first_entry: int = 0
    own_pid: int = 0  # as the process sees it
    builds: dict[str, str] = field(default_factory=dict)  # of those manifests, with their formats
    round_words: list[int] = field(default_factory=list)  # where its process looks for new rounds
    final_losses: list[Loss] | None = None  # those in its directory, once it has ended
    checkpointed: Fingerprint | None = None  # from just before the reading that was last saved
    mappings: Mappings = field(default_factory=Mappings)

    @property
    def owner(self) -> int:
        return self.writer.source.owner

    @property
    def identity(self) -> tuple[int, int, int]:
        """Includes the device, because inode numbers are unique only within a file system."""
        return self.owner, self.device, self.inode

    @property
    def until(self) -> float:
        return max(self.seen_at, self.writer.attached_at)

    def reader(self) -> RegionReader:
        assert self.file is not None
        sealed = self.backing == "memfd"
        return RegionReader(self.file.fileno(), self.size, self.mappings if sealed else None)

    def fingerprint(self) -> Fingerprint | None:
        """It changes with all that a reading depends on. None if the region has to be read."""
        with contextlib.suppress(MalformedError, OSError):
            if self.file and (checksum := self.reader().checksum()) is not None:
                return checksum, self.seen_threads, self.forks - self.children
        return None

    def close(self) -> None:
        self.mappings.clear()
        if self.file:
            self.file.close()

    def begin_round(self) -> None:
        """Ask the process to record again the code that it records only once in a round."""
        self._change_word(0)

    def tell_of_company(self) -> None:
        """Tell a test runner that another process is about to count. The event loop calls this."""
        self._change_word(1)

    def _change_word(self, number: int) -> None:
        if self.file and self.round_words and self.was_running:
            offsets = (offset + number * WORD_SIZE for offset in self.round_words)
            self.write_word(offsets, time.time_ns() % (1 << TAG_SHIFT))

    def write_word(self, offsets: Iterable[int], value: int) -> None:
        assert self.file is not None
        with contextlib.suppress(OSError), self.file.reopen(os.O_RDWR) as file:
            for offset in offsets:
                os.pwrite(file.fileno(), value.to_bytes(WORD_SIZE, "little"), offset)

    def pids(self) -> list[int]:
        """In a pool, a child that has closed the descriptor is missing."""
        return locks.seat_holders(self.file) if self.is_pool and self.file else [self.writer.pid]

    def look_for_threads(self) -> None:
        """A process cannot report the threads that its libraries start until it forks or exits."""
        for pid in filter(None, () if self.seen_threads else self.pids()):
            with contextlib.suppress(OSError):
                # The directory has a link for each thread, and two more.
                if os.stat(f"/proc/{pid}/task").st_nlink > 3:
                    self.seen_threads = UNCOUNTED_THREADS

    def has_writer(self) -> bool:
        """
        Test the lock on the open file description that the client mapped. A mapping keeps that lock
        across fork and close, and the kernel drops it with the last mapping. Watching a socket or a
        pidfd instead would report an exit while a daemonised grandchild still writes.

        Only the lock advances `seen_at`, because a pid may be a zombie's or have been reused.
        """
        if self.file is None:
            return any(map(_exists, self.out_of_reach))
        is_running = locks.is_locked(self.file, WRITER_BYTE)
        if is_running or self.was_running:
            self.seen_at = time.time()
        self.was_running = is_running
        return is_running


def _exists(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}")


def open_for_writer(file: Descriptor) -> Descriptor:
    """Open the file again for the client, with the lock that `has_writer` tests."""
    granted = file.reopen(os.O_RDWR)
    try:
        locks.lock(granted, WRITER_BYTE)
    except OSError:
        granted.close()
        raise
    return granted
