"""What each request of a control connection does with the counts."""

import contextlib
import errno
import time
from collections.abc import AsyncIterator, Callable, Set
from dataclasses import dataclass, field

from shmprof.daemon.access import Peer
from shmprof.daemon.counting.cursors import Cursors
from shmprof.daemon.counting.forgetting import Forgetting
from shmprof.daemon.counting.ledger import Ledger
from shmprof.daemon.counting.quotas import Quotas
from shmprof.daemon.counting.registry import Registry
from shmprof.daemon.counting.sweeper import Sweeper
from shmprof.daemon.counting.view import View
from shmprof.daemon.counting.windows import Windows
from shmprof.daemon.counting.worker import Worker
from shmprof.protocol.errors import RefusedError
from shmprof.protocol.fields import pack
from shmprof.protocol.source import Selector
from shmprof.protocol.status import Status
from shmprof.protocol.windows import Command, Window
from shmprof.transport.descriptor import Descriptor
from shmprof.transport.memory import write_payload

# A reading that still lacks children after this many sweeps reports them as undelivered.
_MOST_SWEEPS = 16


@dataclass
class Requests:
    """
    Holds no state of its own. Each method runs on the event loop, waits for the peer's turn, and
    gives its work to the counting thread. A large answer is a memfd, which the caller owns.
    """

    _worker: Worker
    _sweeper: Sweeper
    _registry: Registry
    _quotas: Quotas
    _ledger: Ledger
    _windows: Windows
    _cursors: Cursors
    _forgetting: Forgetting
    _started_at: float = field(default_factory=time.time)

    @contextlib.asynccontextmanager
    async def _view(self, peer: Peer, selector: Selector) -> AsyncIterator[View]:
        async with self._worker.turn_of(peer):
            regions = self._registry.regions
            for sweeps_left in reversed(range(_MOST_SWEEPS + 1)):
                visible = [one for one in regions.values() if peer.scope in (None, one.owner)]
                ended = await self._worker.inspect(visible)
                is_missing = any(one.forks > one.children for one in visible)
                if not (is_missing and self._registry.admission.waiting and sweeps_left):
                    break
                await self._sweeper.sweep()  # the missing children may be waiting for room
            losses = self._registry.unsaved_losses()
            view = View(peer.scope, selector, list(regions.values()), ended, losses)
            _refuse_seated_pid(view)
            yield view

    async def _payload(self, render: Callable[[], bytes]) -> Descriptor:
        return await self._worker.run(lambda: write_payload(render()))

    async def snapshot(
        self,
        peer: Peer,
        selector: Selector,
        format: str | None,
        known_builds: Set[str],
        stamps: bool,
        with_windows: bool,
    ) -> Descriptor:
        async with self._view(peer, selector) as view:
            view.format, view.known_builds, view.with_stamps = format, known_builds, stamps
            if (window := selector.window) is None:
                saved = (
                    await self._worker.run(self._windows.stopped, view, peer.uid)
                    if with_windows
                    else []
                )
                return await self._payload(lambda: self._ledger.snapshot(view, saved))
            return await self._payload(lambda: self._windows.snapshot(view, peer.uid, window))

    async def processes(self, peer: Peer, selector: Selector) -> Descriptor:
        """This alone does not wait for the turn, so that a backlog never holds it up."""
        registry, worker = self._registry, self._worker
        async with worker.interjection_of(peer):
            visible = [one for one in registry.regions.values() if peer.scope in (None, one.owner)]
            forks = await worker.count_forks(visible)
            if registry.admission.waiting:  # a missing child may be among those, and is no loss
                forks = {}
            regions, in_fold = list(registry.regions.values()), registry.losses_in_fold
            view = View(peer.scope, selector, regions, set(), registry.unsaved_losses())
            return await worker.interject(
                lambda: write_payload(pack(self._ledger.listing(view, forks, in_fold).to_fields()))
            )

    async def status(self, peer: Peer) -> Descriptor:
        async with self._worker.turn_of(peer):
            own = [one for owner, one in self._quotas.usage.items() if peer.scope in (None, owner)]
            saved = sum(usage.series for usage in own), sum(usage.size for usage in own)
            cursors = await self._worker.run(self._cursors.listed, peer)
            status = Status(self._started_at, self._sweeper.is_saving, *saved, cursors)
            return write_payload(pack(status.to_fields()))

    async def forget(self, peer: Peer, selector: Selector) -> int:
        """Returns the number of series."""
        async with self._view(peer, selector) as view:
            if selector.window is not None or selector == Selector():
                await self._worker.run(self._windows.forget, peer.uid, selector.window)
            count = 0
            if selector.window is None:
                count = await self._worker.run(self._forgetting.forget, view)
                for loss in self._registry.take_losses():
                    if selector.build or selector.pid or not view.shows(loss.source):
                        self._registry.report(loss)
                await self._sweeper.sweep()
            await self._sweeper.collect_manifests()
            return count

    async def windows(self, peer: Peer) -> Descriptor:
        async with self._worker.turn_of(peer):
            return await self._payload(lambda: self._windows.listing(peer.uid))

    async def start_window(
        self, peer: Peer, selector: Selector, name: str, again: bool, command: Command | None
    ) -> Window:
        async with self._view(peer, selector) as view:
            self._quotas.check_window(peer.uid)
            own = (
                one
                for one in view.regions
                if command and command.is_own(one.writer.tags, one.own_pid)
            )
            self._registry.watch_for_company(own)
            start = self._windows.start
            return await self._worker.change(start, view, peer.uid, name, again, command)

    async def stop_window(self, peer: Peer, name: str, reported: bytes) -> Window:
        async with self._view(peer, Selector()) as view:
            return await self._worker.change(self._windows.stop, view, peer.uid, name, reported)

    async def record(self, peer: Peer, command: Command, batch: bytes) -> None:
        async with self._view(peer, Selector()) as view:
            self._quotas.check_window(peer.uid)
            await self._worker.change(self._windows.record, view, peer.uid, command, batch)

    async def cut(self, peer: Peer, name: str, place: str, host: str) -> bool:
        async with self._view(peer, Selector()) as view:
            return await self._worker.change(self._cursors.cut, view, peer, name, place, host)

    async def pending(self, peer: Peer, cursor: str) -> Descriptor:
        async with self._worker.turn_of(peer):
            return await self._payload(lambda: self._cursors.pending(peer, cursor))

    async def delivered(self, peer: Peer, delta: str) -> None:
        async with self._worker.turn_of(peer):
            await self._worker.change(self._cursors.delivered, peer, delta)

    async def hold(self, peer: Peer, place: str) -> None:
        async with self._worker.turn_of(peer):
            await self._worker.change(self._cursors.hold, peer, place)

    async def drop_cursor(self, peer: Peer, cursor: str) -> None:
        async with self._worker.turn_of(peer):
            await self._worker.change(self._cursors.drop, peer, cursor)


def _refuse_seated_pid(view: View) -> None:
    pid = view.selector.pid
    if pid and not view.regions and any(pid in one.pids() for one in view.with_pools()):
        raise RefusedError(
            errno.ENOTSUP,
            f"process {pid} adds to the counts of earlier children, because its parent forks often",
            "Select it with --name or --label.",
        )
