"""Lets a new region wait for the room that ended regions still take."""

import asyncio
import errno
from collections import Counter
from collections.abc import Callable, Iterable

from shmprof.protocol.errors import RefusedError

_MAY_PASS = {errno.EMFILE, errno.ENOMEM, errno.EDQUOT}


class Admission:
    """Owns the count of those who wait. Only the event loop may use it."""

    def __init__(self) -> None:
        self.waiting = 0
        self.ask_for_sweep: Callable[[], None] | None = None  # None while nobody sweeps
        self._freed: Counter[int] = Counter()
        self._swept = asyncio.Event()

    async def wait(self, owner: int, check: Callable[[], None]) -> None:
        """Return as soon as `check` passes. Raise its refusal if a sweep frees nothing."""
        while True:
            try:
                return check()
            except RefusedError as refusal:
                if refusal.errno not in _MAY_PASS or not await self._has_freed(owner):
                    raise

    async def _has_freed(self, owner: int) -> bool:
        before = self._freed[owner]
        self.waiting += 1
        try:
            for _ in range(2):  # the first sweep may be under way, and have looked too early
                if self.ask_for_sweep and self._freed[owner] == before:
                    self.ask_for_sweep()
                    await self._swept.wait()
        finally:
            self.waiting -= 1
        return self._freed[owner] > before

    def note_freed(self, owners: Iterable[int]) -> None:
        self._freed.update(owners)

    def note_sweep(self) -> None:
        self._swept.set()
        self._swept.clear()
