"""A client of the daemon for asyncio."""

import asyncio
import contextlib
import socket as sockets
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Self, TypeVar

from shmprof.control.exchange import Request
from shmprof.control.operations import DEFAULT_TIMEOUT, Operations, Parse
from shmprof.transport import address, channel

T = TypeVar("T")


class AsyncCollector(Operations):
    """
    Has `Collector`'s methods as coroutines. Tasks of one event loop may share it, and take turns.
    A request that is cancelled or times out closes the connection. A thread decodes the answers.
    """

    def __init__(self, connection: sockets.socket, path: str, timeout: float) -> None:
        super().__init__(connection, path)
        connection.setblocking(False)
        self._timeout = timeout
        self._turn = asyncio.Lock()

    @classmethod
    async def connect(cls, socket: str | None = None, timeout: float = DEFAULT_TIMEOUT) -> Self:
        connection, path = await asyncio.to_thread(address.connect, socket and str(socket), timeout)
        return cls(connection, path, timeout)

    @contextlib.asynccontextmanager
    async def window(
        self,
        window: str,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        build: str | None = None,
    ) -> AsyncIterator[None]:
        """Keep a window open for the length of an `async with` block."""
        await self.start_window(window, name, labels, build)
        try:
            yield
        finally:
            await self.stop_window(window)

    async def _ask(
        self, request: Request, parse: Parse[T], meanwhile: Callable[[], object] | None = None
    ) -> T:
        # The daemon empties a payload at the next request, so hold the lock until it has been read.
        async with self._turn:
            with self._exchange(request):
                if meanwhile:
                    await asyncio.to_thread(meanwhile)
                async with asyncio.timeout(self._timeout):
                    packet = await self._receive()
                # The read must not be cancelled, since it closes the packet's descriptors.
                answer = await asyncio.shield(asyncio.to_thread(self._read_answer, packet))
        return await asyncio.to_thread(parse, answer)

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

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
