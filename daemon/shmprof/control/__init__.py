"""The API that the command line, tests and agents use to talk to a daemon."""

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
