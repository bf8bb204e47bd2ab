"""
The API that the command line, tests and agents use to talk to a daemon.

A Collector is for one thread at a time. Tasks may share an AsyncCollector, and take turns. Neither
reconnects: after a timeout, a cancellation or a restart of the daemon, connect again. Each keeps
the 32 largest manifests of its last snapshot, so a later snapshot on that connection is faster.
"""

from typing import TYPE_CHECKING

from shmprof.control.collector import Collector
from shmprof.control.operations import Delta

__all__ = ["AsyncCollector", "Collector", "Delta"]

if TYPE_CHECKING:
    from shmprof.control.async_collector import AsyncCollector
else:

    def __getattr__(name: str) -> object:
        """Import AsyncCollector on demand, so that short commands do not load asyncio."""
        if name != "AsyncCollector":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from shmprof.control.async_collector import AsyncCollector

        return AsyncCollector
