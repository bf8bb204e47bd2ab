"""
When the live page reads from the daemon.

Nothing is read unless a page asks. Pages with the same choice share each reading, and the time
between readings grows with what they cost, so that all pages together stay within a budget. While
only files are open, most readings count those alone, which costs less and so can be done sooner.

The page polls, so a closed or hidden one causes no work, and it is told when the next reading is
due. A new series, a loss, a `forget`, an edited file or a new remark starts a whole reading.
"""

import asyncio
import itertools
import statistics
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from shmprof.control import Collector
from shmprof.mapping.finder import Finder
from shmprof.mapping.rules import PathRules
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import RefusedError, ShmprofError
from shmprof.protocol.processes import Process
from shmprof.protocol.source import Selector
from shmprof.report.html import data
from shmprof.web.view import Turn, View

T = TypeVar("T")
INDEX = "index"

_SHORTEST_INTERVAL, _LONGEST_INTERVAL = 1.0, 30.0
_SHARE_OF_A_CORE = 0.04
_SHARE_FOR_UNSEEN = 0.25  # of that, for files that no page shows
_MOST_WATCHES = 4  # unless more have open pages, which would each need whole readings
_LATE_SECONDS = 15.0
_KEEP_SECONDS = 60.0
_DAEMON_SECONDS = 20.0


def _no_costs() -> deque[float]:
    return deque([0.0, 0.0], maxlen=5)


@dataclass
class Watch:
    """
    The last reading began at `read_at` and ended at `done_at`, by the monotonic clock, and the last
    of all files began at `all_read_at`. `pages` have asked since the last reading began, and that
    reading was for the `counted` ones.

    `costs` are our own processor times for the last readings of all files, and `part_costs` for
    those that needed only some. `waits` are how long the daemon took to answer. The shortest of
    those stands for its work, since a busy machine makes the others longer.
    """

    view: View
    serial: int = 0
    read_at: float = 0.0
    done_at: float = 0.0
    all_read_at: float = 0.0
    pages: set[str] = field(default_factory=set)
    counted: set[str] = field(default_factory=set)
    processes: list[Process] = field(default_factory=list)
    costs: deque[float] = field(default_factory=_no_costs)
    part_costs: deque[float] = field(default_factory=_no_costs)
    waits: deque[float] = field(default_factory=lambda: deque([0.0], maxlen=5))

    @property
    def cost(self) -> float:
        whole, part = (
            statistics.median_low(one) + min(self.waits) for one in (self.costs, self.part_costs)
        )
        return whole if INDEX in self.pages else min(whole, part / (1 - _SHARE_FOR_UNSEEN))

    def needs_all(self, now: float) -> bool:
        wait = statistics.median_low(self.costs) / (_SHARE_OF_A_CORE * _SHARE_FOR_UNSEEN)
        return INDEX in self.pages or now >= self.all_read_at + min(wait, _LONGEST_INTERVAL)


class Watcher:
    """Its coroutines run on the event loop. One thread owns the connection and all the watches."""

    def __init__(
        self, socket: str | None, finder: Finder, find_rules: Callable[[], PathRules]
    ) -> None:
        self._socket, self._finder, self._find_rules = socket, finder, find_rules
        self._thread = ThreadPoolExecutor(1)
        self._collector: Collector | None = None
        self._watches: dict[Selector, Watch] = {}
        # A page that outlives this process must not have a later number than the next one gives.
        self._serials = itertools.count(time.time_ns() // 1_000_000)
        self._expiry: asyncio.TimerHandle | None = None

    async def ask(self, request: Callable[[Collector], T]) -> T:
        return await self._run(lambda: self._ask(request))

    async def show(
        self, selector: Selector, page: str, draw: Callable[[Watch], data.Fields]
    ) -> bytes:
        """The answer also says how many seconds are left until the next reading is due."""
        return await self._run(lambda: self._show(selector, page, draw))

    async def hasten(self, selector: Selector) -> None:
        """The next page that asks for this choice gets a new reading."""

        def make_due() -> None:
            if watch := self._watches.get(selector):
                watch.read_at -= _LONGEST_INTERVAL

        await self._run(make_due)

    async def _run(self, work: Callable[[], T]) -> T:
        loop = asyncio.get_running_loop()
        if self._expiry:
            self._expiry.cancel()
        self._expiry = loop.call_later(_KEEP_SECONDS, self._thread.submit, self._drop_all)
        return await loop.run_in_executor(self._thread, work)

    def _drop_all(self) -> None:
        self._watches.clear()
        self._disconnect()

    def _disconnect(self) -> None:
        if self._collector:
            self._collector.close()
        self._collector = None

    def _ask(self, request: Callable[[Collector], T]) -> T:
        """The connection is kept, since it spares the manifests. It may be to an earlier daemon."""
        is_new = self._collector is None
        self._collector = self._collector or Collector.connect(self._socket, _DAEMON_SECONDS)
        try:
            return request(self._collector)
        except RefusedError:
            raise
        except ShmprofError:
            self._disconnect()
            if is_new:
                raise
        return self._ask(request)

    def _interval(self) -> float:
        """A watch that has missed its turn has no page any more, and takes no share."""
        watches = list(self._watches.values())
        whole = sum(one.cost for one in watches) / _SHARE_OF_A_CORE
        recent = max((one.read_at for one in watches), default=0.0) - whole - _SHORTEST_INTERVAL
        cost = sum(one.cost for one in watches if one.read_at > recent)
        return min(max(cost / _SHARE_OF_A_CORE, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)

    def _is_late(self, watch: Watch) -> bool:
        return time.monotonic() > watch.done_at + self._interval() + _LATE_SECONDS

    def _show(self, selector: Selector, page: str, draw: Callable[[Watch], data.Fields]) -> bytes:
        watch = self._watches.get(selector) or Watch(View(self._finder, self._find_rules))
        started, used = time.monotonic(), time.process_time()
        is_due = not watch.serial or started >= watch.read_at + self._interval()
        is_due |= watch.all_read_at < watch.read_at and page not in watch.counted  # it is behind
        watch.pages.add(page)
        if is_due:
            pages = None if watch.needs_all(started) else watch.pages
            is_of_all = self._read(selector, watch, pages)
            watch.read_at, watch.counted, watch.pages = started, watch.pages, {page}
            watch.all_read_at = started if is_of_all else watch.all_read_at
        self._watches.pop(selector, None)
        self._watches[selector] = watch
        for old in list(self._watches)[:-_MOST_WATCHES]:
            if self._is_late(self._watches[old]):
                del self._watches[old]
        fields = draw(watch)
        if is_due:
            cost = time.process_time() - used
            watch.costs += [cost] * is_of_all
            watch.part_costs += [cost] * bool(pages)
        interval = self._interval()
        wait = max(watch.read_at + interval - time.monotonic(), 0)
        return data.encode(fields | {"serial": watch.serial, "wait": wait, "interval": interval})

    def _read(self, selector: Selector, watch: Watch, pages: set[str] | None) -> bool:
        """Returns whether it has counted all files."""
        chosen = selector.name, dict(selector.labels), None
        parts = (*chosen, selector.build, selector.window)
        serial, asked_at, is_late = next(self._serials), time.time(), self._is_late(watch)
        started = time.monotonic() - time.thread_time()
        watch.processes = self._ask(lambda one: one.processes(*chosen)).processes
        snapshot = self._ask(lambda one: one.snapshot(*parts, last_runs=not watch.serial))
        watch.waits.append(time.monotonic() - time.thread_time() - started)

        def turn_of(own: Snapshot) -> Turn:
            return Turn(serial, is_late, bool(selector.window) and own.taken_at < asked_at, pages)

        if not watch.view.follow(snapshot, turn_of(snapshot)):
            if watch.serial:
                snapshot = self._ask(lambda one: one.snapshot(*parts, last_runs=True))
            pages = None
            watch.view.read(snapshot, turn_of(snapshot))
        watch.serial, watch.done_at = serial, time.monotonic()
        return pages is None

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
