"""Creates and adopts regions, and keeps the table of those that the daemon holds."""

import asyncio
import contextlib
import errno
import functools
import logging
import mmap
import os
import secrets
import time
from collections.abc import Callable, Iterable

from shmprof.daemon.counting.admission import Admission
from shmprof.daemon.counting.blanks import Blanks
from shmprof.daemon.counting.pools import Pools
from shmprof.daemon.counting.quotas import Quotas
from shmprof.daemon.state.backings import Name, spare_size
from shmprof.daemon.state.database import StateError
from shmprof.daemon.state.directory import State
from shmprof.daemon.state.region import Region, open_for_writer
from shmprof.daemon.systemd import ServiceManager, descriptor_name
from shmprof.profile.region_reader import BLOCK_SIZE, Writer
from shmprof.protocol.errors import RefusedError, ShmprofError
from shmprof.protocol.losses import Loss, LossKind, combine_losses
from shmprof.protocol.region import SPARE_SIZE
from shmprof.protocol.source import Source
from shmprof.protocol.windows import PRIVATE
from shmprof.transport.descriptor import Descriptor

log = logging.getLogger(__name__)

# Once this many losses are waiting to be saved, further ones are merged into one per owner and
# kind.
_MAX_UNSAVED_LOSSES = 1000


class Registry:
    """
    Owns the table of held regions, and the losses that have no region and are not saved yet. Only
    the event loop may use it. The counting thread gets copies of the list of regions.
    """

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
        self._runners: set[Region] = set()
        # Oldest first, so the regions of a process that switched are read in the order written.
        self.regions: dict[int, Region] = {}
        self.pending_keys: dict[object, tuple[int, set[bytes]]] = {}
        self.losses_in_fold: list[Loss] = []  # the counting thread empties it as it commits them
        self.pools = Pools(quotas.most_sparse_bytes)
        self.admission = Admission()
        self.blanks = Blanks()
        self.on_change: Callable[[], None] = lambda: None

    async def admit(self, writer: Writer, size: int, lanes: int) -> None:
        """Raise if a grant would be over a limit, even without the regions that have ended."""
        await self._admit(writer, self._backing, self._charge(size), lanes)

    async def _admit(self, writer: Writer, backing: str, charge: int, lanes: int) -> None:
        owner = writer.source.owner
        self._quotas.check_source(writer.source)
        self._quotas.check_lanes(lanes)
        await self.admission.wait(owner, lambda: self._quotas.check_region(owner, backing, charge))

    def _charge(self, size: int) -> int:
        """The bytes that count against the quota. A memfd's untouched spare room is free."""
        size = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        return size if self._backing == "memfd" else size + spare_size(self._backing, size)

    async def grant(self, writer: Writer, size: int, lanes: int, keys: set[bytes]) -> Descriptor:
        """
        Make a region, and return a descriptor for its writer, which the caller owns. It has `lanes`
        bytes beyond `size`, which count against the limits only as they come into use.
        """
        await self.admit(writer, size, lanes)
        backing, charge = self._backing, self._charge(size)
        size = charge + lanes + (spare_size(backing, charge + lanes) if backing == "memfd" else 0)
        region = Region(
            secrets.randbits(63), writer, backing, size, charge, 0, self._boot, keys=keys
        )
        name = Name(backing, region.owner, region.id)
        create = functools.partial(self._state.backings.create, is_sparse=bool(lanes))
        self._quotas.count_region(region, 1)  # reserve the quota across the await below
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

    def grant_blank(self, writer: Writer, size: int, keys: set[bytes]) -> Descriptor | None:
        """Do what `grant` does without waiting, or return None and leave the request to it."""
        charge = self._charge(size)
        if not (blank := self.blanks.ready.get(charge)):
            return None
        region = Region(
            secrets.randbits(63), writer, "memfd", blank.size, charge, blank.inode, self._boot
        )
        try:
            self._quotas.check_source(writer.source)
            self._quotas.check_region(region.owner, "memfd", charge)
            self._state.records.add_region(region)
        except ShmprofError:
            return None
        del self.blanks.ready[charge]
        region.file, region.keys = blank.file, keys
        self.hold(region)
        return blank.granted

    def expect_another(self, size: int) -> None:
        """Call this after a region of this size and with no lanes has been sent."""
        if self._backing == "memfd":
            self.blanks.note_demand(self._charge(size))

    async def adopt(
        self,
        writer: Writer,
        received: Descriptor,
        lanes: int,
        parent_file: tuple[int, int],
        is_pool: bool,
    ) -> None:
        """
        Take a sealed memfd that a forked child made, or a pool that its parent made. The caller
        still owns `received`. `parent_file` is a device and an inode.
        """
        owner = writer.source.owner
        status = os.fstat(received.fileno())
        if (owner, status.st_dev, status.st_ino) in self._by_identity:
            return
        sparse = status.st_size if is_pool else lanes
        charge = max(status.st_size - SPARE_SIZE - sparse, min(status.st_size, mmap.PAGESIZE))
        try:
            with self._quotas.buffer(owner, 0):
                await self._admit(writer, "memfd", charge, sparse)
        finally:
            # A refused child is counted too, so that it is not also `undelivered`.
            if (parent := self._by_identity.get((owner, *parent_file))) and not is_pool:
                parent.children += 1
        if (owner, status.st_dev, status.st_ino) in self._by_identity:
            return  # it was announced again while this waited
        region = Region(
            secrets.randbits(63), writer, "memfd", status.st_size, charge, status.st_ino, self._boot
        )
        # The received descriptor shares the child's lock, so keeping it would hide the child's
        # exit.
        region.file, region.is_pool = received.reopen(os.O_RDONLY), is_pool
        region.keys = parent.keys if parent else set()
        try:
            self._state.records.add_region(region, None if is_pool else parent)
        except StateError as error:
            log.error("holding a region with no record: %s", error)
        self.hold(region)
        if is_pool:
            self.pools.accept(region)
        elif parent:
            self.pools.note_child(parent, region, self.regions)

    def hold(self, region: Region) -> None:
        private = {tag for tag in region.writer.tags if tag.startswith(PRIVATE)}
        for runner in [one for one in self._runners if private <= one.writer.tags]:
            self._runners.remove(runner)
            runner.tell_of_company()
        self.regions[region.id] = region
        self._quotas.count_region(region, 1)
        if region.file:
            region.device = os.fstat(region.file.fileno()).st_dev
            self._by_identity[region.identity] = region
            if region.backing == "memfd":
                self._manager.keep_descriptor(descriptor_name(region.inode), region.file)
        self.on_change()

    def watch_for_company(self, runners: Iterable[Region]) -> None:
        """Each is told once, before the next region that is not another test runner's is used."""
        self._runners.update(runners)

    def charge_lanes(self) -> None:
        """Count against their owners' limits the pages of lanes and pools that are in use."""
        for region in self.regions.values():
            spare = SPARE_SIZE if region.backing == "memfd" else 0
            if region.file and region.size > region.charge + spare:
                allocated = os.fstat(region.file.fileno()).st_blocks * BLOCK_SIZE
                self._quotas.count_region(region, -1)
                region.lanes_charge = max(0, allocated - region.charge)
                self._quotas.count_region(region, 1)

    def remove(self, regions: Iterable[Region]) -> None:
        for region in regions:
            del self.regions[region.id]
            self._runners.discard(region)
            self.pools.forget(region)
            if self._by_identity.get(region.identity) is region:
                del self._by_identity[region.identity]
                if region.backing == "memfd":
                    self._manager.drop_descriptor(descriptor_name(region.inode))

    def note_released(self, regions: list[Region]) -> None:
        """Removed regions count against the limits until their descriptors are closed."""
        for region in regions:
            self._quotas.count_region(region, -1)
        self.admission.note_freed(region.owner for region in regions)

    def report(self, loss: Loss) -> None:
        """Record a loss that has no region. The next fold saves it."""
        is_full = len(self._losses) >= _MAX_UNSAVED_LOSSES
        if is_full or not self._quotas.has_room_for_series(loss.source.owner):
            source = Source(loss.source.owner, "(several)", ())
            loss = Loss(source, loss.kind, time.time(), loss.times, loss.pids, loss.detail)
        key = (loss.source, loss.kind)
        earlier = [self._losses[key]] if key in self._losses else []
        (self._losses[key],) = combine_losses([*earlier, loss])

    def report_unidentified(self, owner: int, cause: str) -> None:
        """Record that a client was refused before it had sent its name and labels."""
        self.report(
            Loss(Source(owner, "(unknown)", ()), LossKind.REFUSED, time.time(), detail=cause)
        )

    def unsaved_losses(self) -> list[Loss]:
        return list(self._losses.values())

    def take_losses(self) -> list[Loss]:
        losses, self._losses = self.unsaved_losses(), {}
        return losses
