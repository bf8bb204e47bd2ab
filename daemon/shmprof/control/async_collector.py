"""A client of the daemon for asyncio."""

import asyncio
import contextlib
import socket as sockets
from collections.abc import AsyncIterator, Mapping
from typing import TYPE_CHECKING, Self, TypeVar

from shmprof.control import requests
from shmprof.control.collector import DEFAULT_TIMEOUT
from shmprof.control.requests import Delta, Request, select
from shmprof.protocol.processes import Listing
from shmprof.protocol.status import Status
from shmprof.protocol.windows import Window
from shmprof.transport import address, channel

if TYPE_CHECKING:
    from shmprof.profile.snapshot import Snapshot

T = TypeVar("T")


class AsyncCollector:
    """
    `Collector`'s methods as coroutines. Tasks may share one, and take turns. A request that is
    cancelled or times out closes the connection. Answers are read and decoded in a thread.
    """

    def __init__(self, connection: sockets.socket, path: str, timeout: float) -> None:
        connection.setblocking(False)
        self._connection = connection
        self._timeout = timeout
        self._turn = asyncio.Lock()
        self._snapshots = requests.Snapshots()
        self.path = path

    @classmethod
    async def connect(cls, socket: str | None = None, timeout: float = DEFAULT_TIMEOUT) -> Self:
        connection, path = await asyncio.to_thread(address.connect, socket and str(socket), timeout)
        return cls(connection, path, timeout)

    async def snapshot(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
        build: str | None = None,
        window: str | None = None,
        *,
        format: str | None = None,
    ) -> "Snapshot":
        selector = select(name, labels, pid, build, window)
        return await self._ask(self._snapshots.request(selector, format))

    async def snapshot_file(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
        build: str | None = None,
        window: str | None = None,
    ) -> bytes:
        return await self._ask(requests.snapshot_file(select(name, labels, pid, build, window)))

    async def processes(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
    ) -> Listing:
        return await self._ask(requests.processes(select(name, labels, pid)))

    async def status(self) -> Status:
        return await self._ask(requests.status())

    async def forget(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
        build: str | None = None,
        window: str | None = None,
    ) -> int:
        return await self._ask(requests.forget(select(name, labels, pid, build, window)))

    async def start_window(
        self,
        window: str,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        build: str | None = None,
        *,
        restart: bool = False,
    ) -> Window:
        selector = select(name, labels, None, build, window)
        return await self._ask(requests.start_window(selector, restart))

    async def stop_window(self, window: str) -> Window:
        return await self._ask(requests.stop_window(window))

    @contextlib.asynccontextmanager
    async def window(
        self,
        window: str,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        build: str | None = None,
    ) -> AsyncIterator[None]:
        await self.start_window(window, name, labels, build)
        try:
            yield
        finally:
            await self.stop_window(window)

    async def windows(self) -> list[Window]:
        return await self._ask(requests.windows())

    async def cut(self, cursor: str, place: str, host: str) -> bool:
        return await self._ask(requests.cut(cursor, place, host))

    async def pending(self, cursor: str) -> Delta | None:
        return await self._ask(requests.pending(cursor))

    async def delivered(self, delta: str) -> None:
        await self._ask(requests.delivered(delta))

    async def hold(self, place: str) -> None:
        await self._ask(requests.hold(place))

    async def drop_cursor(self, cursor: str) -> None:
        await self._ask(requests.drop_cursor(cursor))

    async def _ask(self, request: Request[T]) -> T:
        """The daemon lends a payload until the next request, so the turn lasts until it is read."""
        async with self._turn:
            with requests.talking(self.path, self.close):
                with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                    channel.send(self._connection, request.message)
                async with asyncio.timeout(self._timeout):
                    packet = await self._receive()
                # Shielded, since only `open_answer` closes the packet's descriptors.
                opening = asyncio.to_thread(requests.open_answer, packet, self.path)
                answer = await asyncio.shield(opening)
        return await asyncio.to_thread(request.parse, answer)

    async def _receive(self) -> channel.Packet:
        while True:
            try:
                return channel.receive(self._connection)
            except BlockingIOError:
                loop, ready = asyncio.get_running_loop(), asyncio.Event()
                loop.add_reader(fd := self._connection.fileno(), ready.set)
                try:
                    await ready.wait()
                finally:
                    loop.remove_reader(fd)

    def close(self) -> None:
        self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
