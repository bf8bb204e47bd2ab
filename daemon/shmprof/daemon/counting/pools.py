"""
Decides which processes should seat their children in a pool.

A region for each child lets a user select that child, but costs the daemon a record and a fold. So
a process whose children keep ending is asked to make a pool, in which later children add to the
counts of earlier ones. client/c/core/pool.h has the other side.
"""

import contextlib
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from shmprof.daemon.state import locks
from shmprof.daemon.state.region import Region
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.region import DAEMON_BYTE, POOL_AT, POOL_CLOSED, POOL_SIZE_AT, WRITER_BYTE

# A process gets a pool once this many children have both begun and ended within this time.
_CHILDREN, _SECONDS = 64, 60.0
# Children that were announced before the answer must not cause another request.
_SECONDS_BETWEEN_REQUESTS = 1.0
# A pool may have this many seats for each child that runs, and this many more.
_SEATS_PER_CHILD, _EXTRA_SEATS = 4, 64


@dataclass
class _Family:
    running: deque[Region] = field(default_factory=deque)  # at the last look, which rotates
    births: deque[float] = field(default_factory=lambda: deque(maxlen=_CHILDREN))  # of ended ones
    asked_at: float = -_SECONDS_BETWEEN_REQUESTS


class Pools:
    """Owns what is known of each parent's recent children. Only the event loop may use it."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._families: dict[Region, _Family] = {}
        self._last_looks: dict[Region, tuple[float, int]] = {}  # a time, and the pool's seatings

    def note_child(self, parent: Region, child: Region, held: dict[int, Region]) -> None:
        """This does not wait for a sweep, which a storm of forks would outrun."""
        family = self._families.setdefault(parent, _Family())
        for _ in range(min(len(family.running), 4)):
            earlier = family.running.popleft()
            if earlier.id in held and earlier.file and locks.is_locked(earlier.file, WRITER_BYTE):
                family.running.append(earlier)
            elif earlier.writer.attached_at > time.time() - _SECONDS:
                family.births.append(earlier.writer.attached_at)
        family.running.append(child)
        is_busy = len(family.births) == _CHILDREN and min(family.births) > time.time() - _SECONDS
        if is_busy and time.monotonic() > family.asked_at + _SECONDS_BETWEEN_REQUESTS:
            parent.write_word([POOL_SIZE_AT], self._most_bytes)
            family.asked_at = time.monotonic()
            family.births.clear()

    def accept(self, pool: Region) -> None:
        """Tell the pool's process that its children's counts will be read there."""
        if pool.file:
            with contextlib.suppress(OSError):
                locks.lock(pool.file, DAEMON_BYTE)

    def review(self, regions: Iterable[Region]) -> None:
        """Close the pools that were seldom used since the last call, or that a burst left large."""
        for pool in (one for one in regions if one.is_pool and one.file):
            with contextlib.suppress(ShmprofError, OSError):
                if header := pool.reader().header():
                    then, seatings = self._last_looks.get(pool, (time.monotonic(), 0))
                    expected = (time.monotonic() - then) * _CHILDREN / _SECONDS
                    is_idle = pool in self._last_looks and header.seatings - seatings < expected
                    if is_idle or header.seats > len(pool.pids()) * _SEATS_PER_CHILD + _EXTRA_SEATS:
                        pool.write_word([POOL_AT], POOL_CLOSED)
                    self._last_looks[pool] = time.monotonic(), header.seatings

    def forget(self, region: Region) -> None:
        self._families.pop(region, None)
        self._last_looks.pop(region, None)
