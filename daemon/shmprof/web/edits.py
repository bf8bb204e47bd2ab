"""Noticing that source files have changed since they were read."""

import itertools
import os
import time
from collections.abc import Iterable

_MOST_AT_A_TIME = 200
# A file's times come from a clock that is up to a tick behind.
_TICK_NANOSECONDS = 10_000_000


def _change_time(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


class Edits:
    """For files that were read from `started_at` on, in nanoseconds."""

    def __init__(self, paths: Iterable[str], started_at: int) -> None:
        known = [(path, _change_time(path)) for path in paths]
        meanwhile = range(started_at - _TICK_NANOSECONDS, time.time_ns())
        self._has_any = any(changed in meanwhile for _, changed in known if changed)
        self._turns, self._size = itertools.cycle(known), min(len(known), _MOST_AT_A_TIME)

    def has_any(self) -> bool:
        """In a large project, each call looks at the next part of the files."""
        turn = itertools.islice(self._turns, self._size)
        self._has_any = self._has_any or any(_change_time(path) != old for path, old in turn)
        return self._has_any
