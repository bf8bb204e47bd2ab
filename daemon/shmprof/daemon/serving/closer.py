"""Closes what clients have passed in. A file's or a socket's close() can block without end."""

import asyncio
import contextlib
import threading

from shmprof.daemon.counting.quotas import Quotas
from shmprof.transport.descriptor import Descriptor

_MOST_THREADS = 16
_MOST_WAITING = 256  # for one user


class Closer:
    """
    Owns the descriptors that wait to be closed, which count against their user's share. A user has
    one thread at most, and so can hold up only their own. Only the event loop may use it.
    """

    def __init__(self, quotas: Quotas) -> None:
        self._quotas = quotas
        self._waiting: dict[int, list[Descriptor]] = {}
        self._closing: set[int] = set()

    def discard(self, owner: int, descriptors: list[Descriptor]) -> bool:
        """Returns False if so many wait that the client should not be read any more."""
        waiting = self._waiting.setdefault(owner, [])
        waiting += descriptors
        self._quotas.count_descriptors(owner, len(descriptors))
        self._start()
        return len(waiting) <= _MOST_WAITING

    def _start(self) -> None:
        for owner in [one for one in self._waiting if one not in self._closing]:
            if len(self._closing) < _MOST_THREADS:
                self._closing.add(owner)
                arguments = asyncio.get_running_loop(), owner, self._waiting.pop(owner)
                # An executor's thread would keep the daemon from ending while it is blocked.
                threading.Thread(target=self._close, args=arguments, daemon=True).start()

    def _close(self, loop: asyncio.AbstractEventLoop, owner: int, batch: list[Descriptor]) -> None:
        for descriptor in batch:
            with contextlib.suppress(OSError):
                descriptor.close()
        with contextlib.suppress(RuntimeError):  # the loop has ended
            loop.call_soon_threadsafe(self._finish, owner, len(batch))

    def _finish(self, owner: int, count: int) -> None:
        self._closing.remove(owner)
        self._quotas.count_descriptors(owner, -count)
        self._start()
