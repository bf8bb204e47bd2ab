"""How the views give a function's last run."""

import functools
from typing import Any

from shmprof.profile.stamps import is_bound, time_of
from shmprof.system.times import moment

PRECISION = (
    "A last run is never too early. It can be late by the time between two of the daemon's "
    "checkpoints, or between two pushes if it comes from a store."
)


def last_run_fields(stamp: int) -> dict[str, Any]:
    return {"last_run": time_of(stamp) or None, "last_run_is_bound": is_bound(stamp)}


@functools.lru_cache(maxsize=1 << 12)
def last_run_text(last_run: float | None, last_run_is_bound: bool) -> str:
    if last_run is None:
        return "never"
    return f"unknown, before {moment(last_run + 1)}" if last_run_is_bound else moment(last_run)
