"""Decides when to push: once or periodically, with retries, and a last time on SIGTERM."""

import logging
import random
import signal
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from shmprof.fleet.failures import StoreError, UnreachableError
from shmprof.protocol.errors import ShmprofError

if TYPE_CHECKING:
    from shmprof.fleet.push import Pushed, Pusher

log = logging.getLogger(__name__)

_STOP = {signal.SIGTERM, signal.SIGINT}
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 300.0


def defer_stop_signals() -> None:
    """Call this before any thread starts, so that stop signals arrive only between pushes."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP)


def _is_stopped_within(seconds: float) -> bool:
    return signal.sigtimedwait(_STOP, max(seconds, 0)) is not None


def pauses() -> Iterator[float]:
    """Yield exponential backoff with jitter, so that hosts do not all retry at once."""
    longest = _FIRST_PAUSE_SECONDS
    while True:
        yield random.uniform(longest / 2, longest)
        longest = min(2 * longest, _LONGEST_PAUSE_SECONDS)


def push_patiently(pusher: "Pusher", patience: float) -> "Pushed":
    """Retry an unreachable store for about `patience` seconds, or until a stop signal."""
    deadline, backoff = time.monotonic() + patience, pauses()
    while True:
        try:
            return pusher.push()
        except UnreachableError as error:
            left = deadline - time.monotonic()
            if left > 0:
                log.warning("%s; trying again", error.cause)
            if left <= 0 or _is_stopped_within(min(next(backoff), left)):
                kept = "The daemon keeps the counts for the next push."
                raise UnreachableError(error.cause, f"{error.remedy} {kept}") from None


def push_every(pusher: "Pusher", seconds: float, patience: float) -> None:
    """Needs `defer_stop_signals`. It gives up only if the store refuses before any success."""
    backoff, has_pushed = pauses(), False
    while True:
        started = time.monotonic()
        try:
            pushed = pusher.push()
        except ShmprofError as error:
            if isinstance(error, StoreError) and not has_pushed:
                raise
            pause = next(backoff)
            log.warning("%s Trying again in %.1f s.", error, pause)
        else:
            if pushed.objects or not has_pushed:
                log.info("%s", describe(pushed, pusher))
            backoff, has_pushed = pauses(), True
            pause = started + seconds * random.uniform(0.9, 1.1) - time.monotonic()
        if _is_stopped_within(pause):
            break
    log.info("stopping: %s", describe(push_patiently(pusher, patience), pusher))


def describe(pushed: "Pushed", pusher: "Pusher") -> str:
    if not pushed.objects:
        return f"nothing is new for {pusher.place}"
    amount = f"{pushed.objects} objects, {pushed.size} bytes"
    return f"pushed {pushed.series} series to {pusher.place} ({amount})"
