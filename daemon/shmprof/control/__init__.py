"""The API that the command line, tests and agents use to talk to a daemon."""

from typing import TYPE_CHECKING

from shmprof.control.collector import Collector
from shmprof.control.requests import Delta

__all__ = ["AsyncCollector", "Collector", "Delta"]

if TYPE_CHECKING:
    from shmprof.control.async_collector import AsyncCollector
else:

    def __getattr__(name: str) -> object:
        """Short commands must not pay for importing asyncio."""
        if name != "AsyncCollector":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from shmprof.control.async_collector import AsyncCollector

        return AsyncCollector
