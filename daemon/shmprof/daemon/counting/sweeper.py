"""The daemon's periodic work: folding ended regions, checkpoints and retention."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable

from shmprof.daemon.config import Config
from shmprof.daemon.counting.forgetting import Forgetting
from shmprof.daemon.counting.ledger import Ledger
from shmprof.daemon.counting.quotas import Quotas
from shmprof.daemon.counting.registry import Registry
from shmprof.daemon.counting.view import View
from shmprof.daemon.counting.windows import Windows
from shmprof.daemon.counting.worker import Worker
from shmprof.daemon.state.database import StateError
from shmprof.daemon.state.directory import State
from shmprof.daemon.state.region import Region
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Selector, Source

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 1.0
_IDLE_SHARE = 1 / 1000  # the share of one core that polling for ended regions may use
_EARLY_SWEEP_REGIONS = 64
_RETENTION_SECONDS = 3600.0
# Sweeps look for threads only this long after an attach. After that, only readings do.
_STARTUP_SECONDS = 60.0


class Sweeper:
    """
    Owns the schedule, and knows whether the last save worked. It runs on the event loop, and gives
    its jobs to the counting thread. Whoever calls `sweep` or `collect_manifests` holds the turn.
    """

    def __init__(
        self,
        worker: Worker,
        state: State,
        registry: Registry,
        quotas: Quotas,
        ledger: Ledger,
        windows: Windows,
        forgetting: Forgetting,
        config: Config,
    ) -> None:
        self._worker = worker
        self._state = state
        self._registry = registry
        self._quotas = quotas
        self._ledger = ledger
        self._windows = windows
        self._forgetting = forgetting
        self._config = config
        self._has_folded = self._has_checkpointed = True
        self._wake = asyncio.Event()
        self._stopping = False
        self._sweep_at = _EARLY_SWEEP_REGIONS
        self._pause = _SWEEP_SECONDS
        self._last_failure = ""
        registry.on_change = self._sweep_if_many

    @property
    def is_saving(self) -> bool:
        return self._has_folded and self._has_checkpointed

    async def take_over(self, unfolded: list[Region], folded: list[Region], boot: str) -> None:
        """Hold the regions that recovery found, and finish interrupted folds."""
        for region in unfolded:
            self._registry.hold(region)
        await self._attempt(self._worker.run(self._ledger.release, folded))
        await self._attempt(self._worker.inspect(unfolded))
        for pool in (region for region in unfolded if region.is_pool):
            self._registry.pools.accept(pool)
        if any(region.file is None or region.boot != boot for region in unfolded):
            view = View(None, Selector(), unfolded, set(), [])
            await self._attempt(self._worker.run(self._windows.lower_baselines, view))
        self._quotas.usage = await self._worker.run(self._state.totals.usage)

    async def run(self) -> bool:
        """Sweep periodically until `stop`, then save everything. Returns whether that worked."""
        admission = self._registry.admission
        admission.ask_for_sweep = self._wake.set
        try:
            await self._repeat()
        finally:
            admission.ask_for_sweep = None
            admission.note_sweep()
        async with self._worker.turn:
            self._last_failure = ""
            return all([await self.sweep(), await self._attempt(self._checkpoint(is_last=True))])

    async def _repeat(self) -> None:
        next_checkpoint = time.monotonic() + self._config.checkpoint_every
        next_retention, size_left = 0.0, 0
        while not self._stopping:
            async with self._worker.turn:
                self._has_folded = await self.sweep()
                now = time.monotonic()
                if now >= next_checkpoint:
                    self._has_checkpointed = await self._attempt(self._checkpoint())
                    next_checkpoint = time.monotonic() + self._config.checkpoint_every
                size = self._saved_size()
                retention = self._config.retention
                if now >= next_retention or size > max(retention.size, size_left):
                    await self._attempt(self._retain(tidy=now >= next_retention))
                    size_left = self._saved_size()  # retention runs again only if this grows
                    next_retention = now + min(_RETENTION_SECONDS, retention.age / 4)
            pause = min(self._pause, next_checkpoint - time.monotonic())
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), max(pause, 0.01))
            self._wake.clear()

    def _saved_size(self) -> int:
        return sum(usage.size for usage in self._quotas.usage.values())

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def _sweep_if_many(self) -> None:
        if len(self._registry.regions) >= self._sweep_at:
            self._wake.set()

    async def _attempt(self, job: Awaitable[object]) -> bool:
        """Return whether the job succeeded. A failure that repeats is logged only once."""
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
        young = time.time() - _STARTUP_SECONDS
        for region in {one for one in regions if one.writer.attached_at > young} - {*ended}:
            region.look_for_threads()
        self._pause = max(_SWEEP_SECONDS, (time.thread_time() - started) / _IDLE_SHARE)
        return ended

    async def sweep(self) -> bool:
        """Fold the regions that nobody can write to any more. Returns whether that worked."""
        try:
            return await self._attempt(self._sweep())
        finally:
            self._registry.admission.note_sweep()

    async def _sweep(self) -> None:
        self._registry.blanks.expire()
        regions = list(self._registry.regions.values())
        ended = await self._worker.run(self._find_ended, regions) if regions else []
        running = len(regions) - len(ended)
        self._sweep_at = len(regions) + _EARLY_SWEEP_REGIONS + running // 8
        if not ended and not self._registry.unsaved_losses():
            await self._worker.run(self._state.sync)
            return
        # A parent may hold a manifest that its children only refer to.
        shared_keys = {id(region.keys) for region in ended}
        parents = [
            region for region in regions if region.children and id(region.keys) in shared_keys
        ]
        await self._worker.inspect(parents + ended)
        if self._registry.admission.waiting:  # a missing child may be among those, and is no loss
            ended = [region for region in ended if region.forks <= region.children]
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
        losses = self._registry.losses_in_fold = self._registry.take_losses()
        try:
            await self._worker.run(self._windows.fold, ended, losses)
        except BaseException:
            for loss in losses:
                self._registry.report(loss)
            losses.clear()
            raise
        self._registry.remove(ended)
        self._sweep_at -= len(ended)
        try:
            await self._worker.change(self._ledger.release, ended)
        finally:
            self._registry.note_released(ended)

    async def _checkpoint(self, is_last: bool = False) -> None:
        self._registry.charge_lanes()
        regions = list(self._registry.regions.values())
        await self._worker.inspect(regions)
        if not is_last:
            self._registry.pools.review(regions)
        await self._worker.change(self._ledger.checkpoint, regions, is_last)

    async def _retain(self, tidy: bool) -> None:
        running = {region.writer.source for region in self._registry.regions.values()}
        if (
            await self._worker.run(
                self._forgetting.retain, self._config.retention, running.__contains__
            )
            or tidy
        ):
            await self.collect_manifests()

    async def collect_manifests(self) -> None:
        owned, saved = await self._worker.run(self._forgetting.saved_builds)
        holders = [(region.owner, region.keys) for region in self._registry.regions.values()]
        holders += self._registry.pending_keys.values()
        needed = {(owner, key) for owner, keys in holders for key in keys}
        dropped = self._state.builds.drop_claims(
            lambda owner, key, build: (owner, key) in needed or (owner, build) in owned
        )
        await self._worker.change(self._state.builds.purge, dropped, saved)
