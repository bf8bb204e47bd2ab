"""A blocking client of the daemon."""

import contextlib
import functools
import socket as sockets
from collections.abc import Callable, Coroutine, Iterator, Mapping
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from shmprof.control.exchange import Request
from shmprof.control.operations import DEFAULT_TIMEOUT, Operations, Parse
from shmprof.protocol import messages
from shmprof.transport import address, channel
from shmprof.transport.descriptor import Descriptor

P = ParamSpec("P")
T = TypeVar("T")


class _BlockingOperations(Operations):
    async def _ask(
        self, request: Request, parse: Parse[T], meanwhile: Callable[[], object] | None = None
    ) -> T:
        with self._exchange(request):
            if meanwhile:
                meanwhile()
            answer = self._read_answer(channel.receive(self._connection))
        return parse(answer)


def _blocking(
    operation: Callable[Concatenate[Operations, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Collector", P], T]:
    """Turn an operation into a plain method with the same signature and docstring."""

    @functools.wraps(operation)
    def method(self: "Collector", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            operation(self._operations, *arguments, **keywords).send(None)
        except StopIteration as finished:
            return cast(T, finished.value)
        raise AssertionError("an operation may await nothing but _ask")

    return method


class Collector:
    """
    Owns one connection, which one thread at a time may use. Each method covers the profiles that
    the caller may read and that match all of its arguments, and raises ShmprofError if it fails.
    """

    def __init__(self, connection: sockets.socket, path: str) -> None:
        self._operations = _BlockingOperations(connection, path)
        self.path = path

    @classmethod
    def connect(cls, socket: str | None = None, timeout: float = DEFAULT_TIMEOUT) -> Self:
        """Connect to `socket`, or to the default one. `timeout` applies to each request."""
        return cls(*address.connect(socket and str(socket), timeout))

    snapshot = _blocking(Operations.snapshot)
    snapshot_file = _blocking(Operations.snapshot_file)
    processes = _blocking(Operations.processes)
    status = _blocking(Operations.status)
    forget = _blocking(Operations.forget)
    start_window = _blocking(Operations.start_window)
    stop_window = _blocking(Operations.stop_window)
    windows = _blocking(Operations.windows)
    cut = _blocking(Operations.cut)
    pending = _blocking(Operations.pending)
    delivered = _blocking(Operations.delivered)
    hold = _blocking(Operations.hold)
    drop_cursor = _blocking(Operations.drop_cursor)

    @contextlib.contextmanager
    def window(
        self,
        window: str,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        build: str | None = None,
    ) -> Iterator[None]:
        """Keep a window open for the length of a `with` block."""
        self.start_window(window, name, labels, build)
        try:
            yield
        finally:
            self.stop_window(window)

    def close(self) -> None:
        self._operations.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_attach_connection(socket: str | None = None) -> Descriptor:
    """A connection to hand to another process, which can attach through it and do nothing else."""
    connection, _ = address.connect(socket, DEFAULT_TIMEOUT)
    with connection:
        channel.send(connection, messages.request(messages.Role.ATTACH, "hello"))
        connection.setblocking(True)
        return Descriptor(connection.detach())
