"""The counting thread, and the lock that serialises its users."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from shmprof.daemon.access import Peer
from shmprof.daemon.counting.quotas import Quotas
from shmprof.daemon.counting.readings import Readings
from shmprof.daemon.state.region import Region
from shmprof.daemon.state.totals import TotalsDatabase, Usage

T = TypeVar("T")


class Worker:
    """
    Owns the counting thread. Only the event loop may call these methods.

    A request or a sweep holds the lock `turn` across all of its jobs. A snapshot therefore sees a
    region's counts either in the region or in the totals, and never in both.
    """

    def __init__(
        self,
        totals: TotalsDatabase,
        readings: Readings,
        quotas: Quotas,
        read_queued_messages: Callable[[], Awaitable[None]],
    ) -> None:
        self._totals = totals
        self._readings = readings
        self._quotas = quotas
        self._read_queued_messages = read_queued_messages
        self._thread = ThreadPoolExecutor(1, "counting")
        self._user_turns: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._user_interludes: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.turn = asyncio.Lock()

    def close(self) -> None:
        self._thread.shutdown()

    @contextlib.asynccontextmanager
    async def turn_of(self, peer: Peer) -> AsyncIterator[None]:
        """Take the turn. A user queues one request at a time, and so cannot starve others."""
        async with self._user_turns[peer.uid], self.turn:
            yield

    async def run(self, job: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, job, *arguments)

    async def interject(self, job: Callable[[], T]) -> T:
        """
        Run a short job that changes nothing, without the turn. It runs inside the present job if
        that offers a pause, and in any case before every job that is given later.
        """
        interludes = self._readings.interludes
        result = interludes.add(job)
        self._thread.submit(interludes.run)
        return await asyncio.wrap_future(result)

    def interjection_of(self, peer: Peer) -> asyncio.Lock:
        """A user queues one such request at a time."""
        return self._user_interludes[peer.uid]

    async def count_forks(self, regions: list[Region]) -> dict[Region, int]:
        """Without the turn, do what `inspect` does about children."""
        forks = await self.interject(lambda: self._readings.count_forks(regions))
        if any(count > region.children for region, count in forks.items()):
            await self._read_queued_messages()
        return forks

    async def change(self, job: Callable[..., T], *arguments: object) -> T:
        """Run a job that changes how much is saved, and bring the quotas up to date."""

        def run_and_measure() -> tuple[T, dict[int, Usage]]:
            return job(*arguments), self._totals.usage()

        result, self._quotas.usage = await self.run(run_and_measure)
        return result

    async def inspect(self, regions: list[Region]) -> set[Region]:
        """
        Read these regions' directories, and return the regions that have ended.

        A forked child sends its region before its parent's header counts the fork. If a header
        counts more children than have arrived, the others are in a socket's queue or are lost. So
        the queues are read before anyone reports such a loss.
        """
        ended = await self.run(self._readings.inspect, regions)
        if any(region.forks > region.children for region in regions):
            await self._read_queued_messages()
        return ended
