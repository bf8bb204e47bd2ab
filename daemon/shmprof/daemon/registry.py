"""The regions that the daemon holds, and how they come to it. Only the event loop uses this."""

import asyncio
import contextlib
import errno
import logging
import mmap
import os
import secrets
import time
from collections.abc import Callable, Iterable

from shmprof.daemon.backings import Name, spare_size
from shmprof.daemon.database import StateError
from shmprof.daemon.quotas import Quotas
from shmprof.daemon.region import Region, open_for_writer
from shmprof.daemon.state import State
from shmprof.daemon.systemd import ServiceManager, stored_name
from shmprof.profile.region_reader import Writer
from shmprof.protocol.errors import RefusedError
from shmprof.protocol.losses import Loss, LossKind, combine_losses
from shmprof.protocol.region import SPARE_SIZE
from shmprof.protocol.source import Source
from shmprof.transport.descriptor import Descriptor

log = logging.getLogger(__name__)

# Past this many losses that wait to be stored, further ones are kept by owner alone.
_MAX_UNSAVED_LOSSES = 1000


class Registry:
    def __init__(
        self, state: State, quotas: Quotas, manager: ServiceManager, backing: str, boot: str
    ) -> None:
        self._state = state
        self._quotas = quotas
        self._manager = manager
        self._backing = backing
        self._boot = boot
        self._by_identity: dict[tuple[int, int, int], Region] = {}
        self._losses: dict[tuple[Source, str], Loss] = {}
        # Oldest first: a process that switched is then read in the order that it wrote.
        self.regions: dict[int, Region] = {}
        self.pending_keys: dict[object, tuple[int, set[bytes]]] = {}
        self.on_change: Callable[[], None] = lambda: None

    def check(self, writer: Writer, size: int) -> None:
        self._quotas.check_source(writer.source)
        self._quotas.check_region(writer.source.owner, self._backing, self._charge(size))

    def _charge(self, size: int) -> int:
        """Untouched room in a memfd costs nothing."""
        size = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        return size if self._backing == "memfd" else size + spare_size(self._backing)

    async def grant(self, writer: Writer, size: int, keys: set[bytes]) -> Descriptor:
        """Make a region, and return a descriptor for its writer, which the caller owns."""
        self.check(writer, size)
        backing, charge = self._backing, self._charge(size)
        size = charge + SPARE_SIZE if backing == "memfd" else charge
        region = Region(
            secrets.randbits(63), writer, backing, size, charge, 0, self._boot, keys=keys
        )
        name = Name(backing, region.owner, region.id)
        create = self._state.backings.create
        self._quotas.count_region(region, 1)  # others must not take the room while we wait
        try:
            with contextlib.ExitStack() as undo:
                if backing == "memfd":
                    region.file = undo.enter_context(create(name, size))
                else:
                    region.file = undo.enter_context(await asyncio.to_thread(create, name, size))
                undo.callback(self._state.backings.remove, name)
                region.inode = os.fstat(region.file.fileno()).st_ino
                granted = undo.enter_context(open_for_writer(region.file))
                self._state.records.add_region(region)
                undo.pop_all()
        except OSError as error:
            raise RefusedError(
                error.errno or errno.EIO,
                f"cannot make a {backing} region of {size} bytes: {error.strerror or error}",
                "Free space, or choose another --backing.",
            ) from error
        finally:
            self._quotas.count_region(region, -1)
        self.hold(region)
        return granted

    def adopt(
        self, writer: Writer, received: Descriptor, parent_device: int, parent_inode: int
    ) -> None:
        """Take a sealed memfd that a forked child made. The caller still owns `received`."""
        owner = writer.source.owner
        status = os.fstat(received.fileno())
        if (owner, status.st_dev, status.st_ino) in self._by_identity:
            return
        parent = self._by_identity.get((owner, parent_device, parent_inode))
        if parent:
            parent.children += 1  # delivered, so that a refusal is not reported twice
        charge = max(status.st_size - SPARE_SIZE, min(status.st_size, mmap.PAGESIZE))
        self._quotas.check_source(writer.source)
        self._quotas.check_region(owner, "memfd", charge)
        region = Region(
            secrets.randbits(63), writer, "memfd", status.st_size, charge, status.st_ino, self._boot
        )
        # What was sent shares the child's lock, and would keep it for ever.
        region.file = received.reopen(os.O_RDONLY)
        region.keys = parent.keys if parent else set()
        try:
            self._state.records.add_region(region, parent)
        except StateError as error:
            log.error("holding a region with no record: %s", error)
        self.hold(region)

    def hold(self, region: Region) -> None:
        self.regions[region.id] = region
        self._quotas.count_region(region, 1)
        if region.file:
            region.device = os.fstat(region.file.fileno()).st_dev
            self._by_identity[region.identity] = region
            if region.backing == "memfd":
                self._manager.store(stored_name(region.inode), region.file)
        self.on_change()

    def remove(self, regions: Iterable[Region]) -> None:
        for region in regions:
            del self.regions[region.id]
            self._quotas.count_region(region, -1)
            if self._by_identity.get(region.identity) is region:
                del self._by_identity[region.identity]
                if region.backing == "memfd":
                    self._manager.unstore(stored_name(region.inode))

    def report(self, loss: Loss) -> None:
        """Note a loss that has no region. The next fold stores it."""
        crowded = len(self._losses) >= _MAX_UNSAVED_LOSSES
        if crowded or not self._quotas.has_room_for_series(loss.source.owner):
            source = Source(loss.source.owner, "(several)", ())
            loss = Loss(source, loss.kind, time.time(), loss.times, loss.pids, loss.detail)
        key = (loss.source, loss.kind)
        earlier = [self._losses[key]] if key in self._losses else []
        (self._losses[key],) = combine_losses([*earlier, loss])

    def report_stranger(self, owner: int, cause: str) -> None:
        """Note a client that was refused before it could say who it is."""
        self.report(
            Loss(Source(owner, "(unknown)", ()), LossKind.REFUSED, time.time(), detail=cause)
        )

    def unsaved_losses(self) -> list[Loss]:
        return list(self._losses.values())

    def take_losses(self) -> list[Loss]:
        losses, self._losses = self.unsaved_losses(), {}
        return losses
