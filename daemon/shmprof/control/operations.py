"""
The operations of the control API, each defined once for both collectors.

They are coroutines that await nothing but `_ask`. AsyncCollector implements that with asyncio.
Collector implements it with blocking calls, so there the coroutines finish without an event loop.
"""

import socket as sockets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from shmprof.control.exchange import Exchange, Request, request_for
from shmprof.protocol.fields import Fields
from shmprof.protocol.processes import Listing
from shmprof.protocol.source import Selector
from shmprof.protocol.status import Status
from shmprof.protocol.windows import Command, Window

if TYPE_CHECKING:
    from shmprof.profile.snapshot import Snapshot
    from shmprof.protocol.manifest import Manifest

T = TypeVar("T")
Parse = Callable[[bytes], T]

DEFAULT_TIMEOUT = 120.0
_MAX_CACHED_MANIFESTS = 32  # A request lists their builds, and must fit the lowest message limit.


@dataclass(frozen=True)
class Delta:
    """What ran on a host between two cuts. Its id is random, and the same at every attempt."""

    id: str
    host: str
    snapshot: "Snapshot"


class Operations(Exchange, ABC):
    """Owns a connection to the daemon, and the largest manifests of the last snapshot."""

    def __init__(self, connection: sockets.socket, path: str) -> None:
        super().__init__(connection, path)
        self._manifests: list[Manifest] = []

    async def snapshot(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
        build: str | None = None,
        window: str | None = None,
        *,
        format: str | None = None,
        last_runs: bool = False,
        windows: bool = False,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> "Snapshot":
        """
        Return the counts of running and ended processes, or with `pid`, of one running process.
        With `window`, return what ran in that window, so far if it is still open. `format` selects
        one format of manifest, such as "metric". `meanwhile` is called while the daemon works.
        With `last_runs`, it also says when each counter last counted, which takes longer.
        With `windows`, it also has the caller's stopped windows.

        The snapshot's `series`, `manifests` and `losses` are immutable. Each series has `since`,
        when its first process attached, and `until`, when one was last known to be running, which
        is 0.0 where that is unknown.
        """
        known = self._manifests  # Another task may replace this list before our answer arrives.
        builds = [manifest.layout.build for manifest in known]
        selector = _select(name, labels, pid, build, window)
        more = {"format": format, "known": builds, "stamps": last_runs, "windows": windows}
        request = request_for("snapshot", selector, **more)
        snapshot = await self._ask(
            request, lambda data: _decoder()(data, known), lambda: (_decoder(), meanwhile())
        )
        by_size = sorted(snapshot.manifests.values(), key=lambda one: len(one.data))
        self._manifests = by_size[-_MAX_CACHED_MANIFESTS:]
        return snapshot

    async def snapshot_file(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
        build: str | None = None,
        window: str | None = None,
        *,
        windows: bool = False,
    ) -> bytes:
        """Return what `snapshot` does with `last_runs`, as a file's bytes. This needs no numpy."""
        selector = _select(name, labels, pid, build, window)
        return await self._ask(
            request_for("snapshot", selector, stamps=True, windows=windows), bytes
        )

    async def processes(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
    ) -> Listing:
        """Return the running processes and the known losses."""
        return await self._call("ps", Listing.from_fields, _select(name, labels, pid))

    async def status(self) -> Status:
        """Return the daemon's health, how much it keeps for the caller, and the cursors."""
        return await self._call("status", Status.from_fields)

    async def forget(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
        build: str | None = None,
        window: str | None = None,
    ) -> int:
        """
        Delete counts and losses, and return the number of series. Running processes start again
        from zero. With `window`, delete only that window. With no argument, delete all counts and
        all of the caller's windows.
        """
        selector = _select(name, labels, pid, build, window)
        return await self._call("forget", lambda answer: answer.get("series", int), selector)

    async def start_window(
        self,
        window: str,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        build: str | None = None,
        *,
        restart: bool = False,
        command: Command | None = None,
    ) -> Window:
        """Open a window. It replaces a stopped one of that name, or with `restart` an open one."""
        selector = _select(name, labels, None, build, window)
        more = {"restart": restart, "command": command and command.to_fields()}
        return await self._call("start", Window.from_fields, selector, **more)

    async def stop_window(self, window: str, *, reported: bytes = b"") -> Window:
        """Stop an open window. The daemon keeps what ran in it."""
        request = request_for("stop", Selector(window=window))._replace(payload=reported)
        return await self._ask(request, lambda answer: Window.from_fields(Fields.unpack(answer)))

    async def windows(self) -> list[Window]:
        """Return the caller's own windows, oldest first."""
        return await self._call(
            "windows", lambda answer: list(map(Window.from_fields, answer.records("windows")))
        )

    async def cut(self, cursor: str, place: str, host: str) -> bool:
        """
        Turn all that has run since this cursor's last cut into pending deltas. Returns False, and
        does nothing, while the caller's last cut is still pending.
        """
        fields = {"cursor": cursor, "place": place, "host": host}
        return await self._call("cut", lambda answer: answer.get("is_new", bool), None, **fields)

    async def pending(self, cursor: str) -> Delta | None:
        """Return the oldest delta that has not been delivered."""
        return await self._call("pending", _parse_delta, cursor=cursor)

    async def delivered(self, delta: str) -> None:
        """Report that the delta with this id has arrived, so that the daemon can delete it."""
        await self._ask(request_for("delivered", id=delta), bytes)

    async def hold(self, place: str) -> None:
        """Stop counts from expiring by age until the first cut for this place."""
        await self._ask(request_for("hold", place=place), bytes)

    async def drop_cursor(self, cursor: str) -> None:
        """Delete a cursor and its pending deltas. A later cut includes all that the daemon has."""
        await self._ask(request_for("drop", cursor=cursor), bytes)

    async def _call(
        self, op: str, parse: Callable[[Fields], T], select: Selector | None = None, **more: object
    ) -> T:
        return await self._ask(
            request_for(op, select, **more), lambda one: parse(Fields.unpack(one))
        )

    @abstractmethod
    async def _ask(
        self, request: Request, parse: Parse[T], meanwhile: Callable[[], object] | None = None
    ) -> T:
        """Send the request, call `meanwhile`, and parse the result of `_read_answer`."""


def _select(
    name: str | None,
    labels: Mapping[str, str] | None,
    pid: int | None,
    build: str | None = None,
    window: str | None = None,
) -> Selector:
    return Selector(name, tuple(sorted((labels or {}).items())), pid, build, window)


def _decoder() -> Callable[[bytes, Iterable["Manifest"]], "Snapshot"]:
    """Import the decoder of snapshots. It needs numpy, which `shmprof ps` must not wait for."""
    from shmprof.profile.snapshot_file import decode_snapshot

    return decode_snapshot


def _parse_delta(answer: Fields) -> Delta | None:
    if (identity := answer.optional("id", str)) is None:
        return None
    return Delta(identity, answer.get("host", str), _decoder()(answer.get("snapshot", bytes), ()))
