"""Runs the ledger's jobs away from the event loop: for requests, and by the clock."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from shmprof.daemon.access import Peer
from shmprof.daemon.config import Config
from shmprof.daemon.cursors import Cursors
from shmprof.daemon.database import StateError
from shmprof.daemon.forgetting import Forgetting
from shmprof.daemon.ledger import Ledger
from shmprof.daemon.quotas import Quotas
from shmprof.daemon.readings import Readings
from shmprof.daemon.region import Region
from shmprof.daemon.registry import Registry
from shmprof.daemon.state import State
from shmprof.daemon.view import View
from shmprof.daemon.windows import Windows
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Selector, Source
from shmprof.protocol.status import Status
from shmprof.protocol.windows import Window

T = TypeVar("T")
log = logging.getLogger(__name__)

_SWEEP_SECONDS = 1.0
_IDLE_SHARE = 1 / 1000  # of a core, for looking for ended regions
_EARLY_SWEEP_REGIONS = 64
_RETENTION_SECONDS = 3600.0


class Keeper:
    def __init__(
        self, state: State, registry: Registry, quotas: Quotas, config: Config, boot: str
    ) -> None:
        self._state = state
        self._registry = registry
        self._quotas = quotas
        self._config = config
        self._boot = boot
        self._readings = Readings(state.store, state.builds, config.limits, boot)
        self.ledger = Ledger(state, self._readings, config.limits)
        self._forgetting = Forgetting(state.store, self.ledger, self._readings)
        self.windows = Windows(state, self.ledger, config.limits)
        self.cursors = Cursors(state, self.ledger, config.limits)
        self._started_at = time.time()
        self._has_folded = self._has_checkpointed = True
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._turn = asyncio.Lock()
        self._user_turns: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._wake = asyncio.Event()
        self._stopping = False
        self._sweep_at = _EARLY_SWEEP_REGIONS
        self._pause = _SWEEP_SECONDS
        self._last_failure = ""
        registry.on_change = self._sweep_if_crowded

    async def run(self, job: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, job, *arguments)

    async def _census(self, regions: list[Region]) -> set[Region]:
        """
        A child announces its region before its parent's header shows the birth. So once the loop
        has then read all that is waiting, every birth that the census saw has arrived or is lost.
        """
        ended = await self.run(self._readings.census, regions)
        for _ in range(3):
            await asyncio.sleep(0)
        return ended

    @contextlib.asynccontextmanager
    async def view(self, peer: Peer, selector: Selector) -> AsyncIterator[View]:
        async with self.turn(peer):
            regions = self._registry.regions
            ended = await self._census(
                [r for r in regions.values() if peer.scope in (None, r.owner)]
            )
            losses = self._registry.unsaved_losses()
            yield View(peer.scope, selector, list(regions.values()), ended, losses)

    async def forget(self, peer: Peer, selector: Selector) -> int:
        async with self.view(peer, selector) as view:
            if selector.window is not None or selector == Selector():
                await self.run(self.windows.forget, peer.uid, selector.window)
            if selector.window is not None:
                await self._collect_manifests()
                return 0
            count = await self.run(self._forgetting.forget, view)
            for loss in self._registry.take_losses():
                if selector.build or selector.pid or not view.shows(loss.source):
                    self._registry.report(loss)
            await self._attempt(self._sweep())
            await self._collect_manifests()
            return count

    async def start_window(self, peer: Peer, selector: Selector, name: str, again: bool) -> Window:
        async with self.view(peer, selector) as view:
            self._quotas.check_window(peer.uid)
            window = await self.run(self.windows.start, view, peer.uid, name, again)
            self._quotas.count_stored(peer.uid, window.size)
            return window

    async def stop_window(self, peer: Peer, name: str) -> Window:
        async with self.view(peer, Selector()) as view:
            freed, window = await self.run(self.windows.stop, view, peer.uid, name)
            self._quotas.count_stored(peer.uid, window.size - freed)
            return window

    async def cut(self, peer: Peer, name: str, place: str, host: str) -> bool:
        async with self.view(peer, Selector()) as view:
            return await self.change(self.cursors.cut, view, peer, name, place, host)

    async def change(self, job: Callable[..., T], *arguments: object) -> T:
        """Run a job that changes how much is stored."""
        result = await self.run(job, *arguments)
        self._quotas.stored = await self.run(self._state.store.usage)
        return result

    def status(self, peer: Peer) -> Status:
        own = [one for owner, one in self._quotas.stored.items() if peer.scope in (None, owner)]
        return Status(
            self._started_at,
            self._has_folded and self._has_checkpointed,
            sum(usage.series for usage in own),
            sum(usage.size for usage in own),
            self._state.store.cursors.listed(peer.scope),
        )

    @contextlib.asynccontextmanager
    async def turn(self, peer: Peer) -> AsyncIterator[None]:
        """No fold happens while this is open. Each user has one place in the queue."""
        async with self._user_turns[peer.uid], self._turn:
            yield

    async def take_over(self, unfolded: list[Region], folded: list[Region]) -> None:
        """Hold what recovery found, and finish the folds that were cut short."""
        for region in unfolded:
            self._registry.hold(region)
        await self._attempt(self.run(self.ledger.release, folded))
        await self._attempt(self._census(unfolded))
        if any(region.file is None or region.boot != self._boot for region in unfolded):
            view = View(None, Selector(), unfolded, set(), [])
            await self._attempt(self.run(self.windows.lower_baselines, view))
        self._quotas.stored = await self.run(self._state.store.usage)

    async def keep(self) -> bool:
        """Work by the clock until `stop`, then save everything. Returns whether that worked."""
        next_checkpoint = time.monotonic() + self._config.checkpoint_every
        next_retention, size_left = 0.0, 0
        while not self._stopping:
            async with self._turn:
                self._has_folded = await self._attempt(self._sweep())
                now = time.monotonic()
                if now >= next_checkpoint:
                    self._has_checkpointed = await self._attempt(self._checkpoint())
                    next_checkpoint = time.monotonic() + self._config.checkpoint_every
                size = self._stored_size()
                retention = self._config.retention
                if now >= next_retention or size > max(retention.size, size_left):
                    await self._attempt(self._retain(tidy=now >= next_retention))
                    size_left = self._stored_size()  # which only more growth can get past
                    next_retention = now + min(_RETENTION_SECONDS, retention.age / 4)
            pause = min(self._pause, next_checkpoint - time.monotonic())
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), max(pause, 0.01))
            self._wake.clear()
        async with self._turn:
            self._last_failure = ""
            return all(
                [await self._attempt(self._sweep()), await self._attempt(self._checkpoint())]
            )

    def _stored_size(self) -> int:
        return sum(usage.size for usage in self._quotas.stored.values())

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def close(self) -> None:
        self._thread.shutdown()

    def _sweep_if_crowded(self) -> None:
        if len(self._registry.regions) >= self._sweep_at:
            self._wake.set()

    async def _attempt(self, job: Awaitable[object]) -> bool:
        """A failure leaves the regions held, and is logged once however often it repeats."""
        try:
            await job
        except (ShmprofError, OSError) as error:
            if str(error) != self._last_failure:
                log.error("%s", error)
            self._last_failure = str(error)
            return False
        return True

    def _find_ended(self, regions: list[Region]) -> list[Region]:
        started = time.thread_time()
        ended = [region for region in regions if not region.has_writer()]
        self._pause = max(_SWEEP_SECONDS, (time.thread_time() - started) / _IDLE_SHARE)
        return ended

    async def _sweep(self) -> None:
        """Fold the regions that nobody can write to any more."""
        regions = list(self._registry.regions.values())
        ended = await self.run(self._find_ended, regions) if regions else []
        running = len(regions) - len(ended)
        self._sweep_at = len(regions) + _EARLY_SWEEP_REGIONS + running // 8
        if not ended and not self._registry.unsaved_losses():
            await self.run(self._state.sync)
            return
        # A parent may hold a manifest that its children only refer to.
        families = {id(region.keys) for region in ended}
        parents = [region for region in regions if region.children and id(region.keys) in families]
        await self._census(parents + ended)
        try:
            await self._fold(ended)
        except StateError:
            # One damaged series must not keep all the others from being folded.
            by_source: defaultdict[Source, list[Region]] = defaultdict(list)
            for region in ended:
                if region.id in self._registry.regions:
                    by_source[region.writer.source].append(region)
            for group in by_source.values() if len(by_source) > 1 else ():
                with contextlib.suppress(StateError):
                    await self._fold(group)
            raise

    async def _fold(self, ended: list[Region]) -> None:
        losses = self._registry.take_losses()
        try:
            await self.run(self.ledger.fold, ended, losses)
        except BaseException:
            for loss in losses:
                self._registry.report(loss)
            raise
        self._registry.remove(ended)
        self._sweep_at -= len(ended)
        await self.change(self.ledger.release, ended)

    async def _checkpoint(self) -> None:
        regions = list(self._registry.regions.values())
        await self._census([region for region in regions if region.children])
        await self.change(self.ledger.checkpoint, regions)

    async def _retain(self, tidy: bool) -> None:
        running = {region.writer.source for region in self._registry.regions.values()}
        if (
            await self.run(self._forgetting.retain, self._config.retention, running.__contains__)
            or tidy
        ):
            await self._collect_manifests()

    async def _collect_manifests(self) -> None:
        owned, stored = await self.run(self._forgetting.stored_builds)
        holders = [(region.owner, region.keys) for region in self._registry.regions.values()]
        holders += self._registry.pending_keys.values()
        needed = {(owner, key) for owner, keys in holders for key in keys}
        dropped = self._state.builds.drop_claims(
            lambda owner, key, build: (owner, key) in needed or (owner, build) in owned
        )
        await self.change(self._state.builds.purge, dropped, stored)
