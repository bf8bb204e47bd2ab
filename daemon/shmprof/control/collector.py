"""A blocking client of the daemon."""

import contextlib
import socket as sockets
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Self

from shmprof.protocol import messages
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.fields import Fields
from shmprof.protocol.messages import Role
from shmprof.protocol.processes import Listing
from shmprof.protocol.source import Selector
from shmprof.protocol.windows import Window
from shmprof.transport import address, channel
from shmprof.transport.descriptor import Descriptor
from shmprof.transport.memory import read_payload

if TYPE_CHECKING:
    from shmprof.profile.snapshot import Snapshot

DEFAULT_TIMEOUT = 120.0


class Collector:
    """
    One connection, for one thread at a time. Each method covers the profiles that the caller may
    read and that match all of its arguments, and raises ShmprofError if it fails.
    """

    def __init__(self, connection: sockets.socket, path: str) -> None:
        self._connection = connection
        self.path = path

    @classmethod
    def connect(cls, socket: str | None = None, timeout: float = DEFAULT_TIMEOUT) -> Self:
        """Connect to `socket`, or to the default one. `timeout` applies to each request."""
        return cls(*address.connect(socket and str(socket), timeout))

    def snapshot(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
        build: str | None = None,
        window: str | None = None,
        *,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> "Snapshot":
        """
        The counts of running and ended processes, or with `pid`, of one running process. With
        `window`, what ran in that one, so far if it is open. `meanwhile` is called while the daemon
        works.
        """
        self._send("snapshot", _select(name, labels, pid, build, window))
        # numpy loads while the daemon works, and `ps` does without it.
        from shmprof.profile.snapshot_file import decode_snapshot

        meanwhile()
        return decode_snapshot(self._receive()[1])

    def processes(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
    ) -> Listing:
        """The running processes, and the known losses."""
        self._send("ps", _select(name, labels, pid, None))
        return Listing.from_fields(Fields.unpack(self._receive()[1]))

    def forget(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
        build: str | None = None,
        window: str | None = None,
    ) -> int:
        """
        Delete counts and losses, and return the number of series. Processes count on from 0. With
        `window`, delete only that one, and with no argument, all of the caller's windows as well.
        """
        self._send("forget", _select(name, labels, pid, build, window))
        return self._receive()[0].get("series", int)

    def start_window(
        self,
        window: str,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        build: str | None = None,
        *,
        restart: bool = False,
    ) -> Window:
        """It replaces a stopped window of that name, or with `restart` an open one too."""
        self._send("start", _select(name, labels, None, build, window), restart=restart)
        return Window.from_fields(self._receive()[0])

    def stop_window(self, window: str) -> Window:
        self._send("stop", Selector(window=window))
        return Window.from_fields(self._receive()[0])

    @contextlib.contextmanager
    def window(
        self,
        window: str,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        build: str | None = None,
    ) -> Iterator[None]:
        """Keeps a window open for the length of a `with` block."""
        self.start_window(window, name, labels, build)
        try:
            yield
        finally:
            self.stop_window(window)

    def windows(self) -> list[Window]:
        """The caller's own, oldest first."""
        self._send("windows", Selector())
        listed = Fields.unpack(self._receive()[1]).records("windows")
        return [Window.from_fields(item) for item in listed]

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.close()  # a late answer must not be taken for the next one
            raise ShmprofError(
                f"the daemon at {self.path} did not answer: {error.strerror or error}",
                "Check that it is running and not stopped, and see its log.",
            ) from error

    def _send(self, op: str, selector: Selector, **more: object) -> None:
        """A daemon that turns a connection away says why, and may close before we have spoken."""
        request = messages.request(Role.CONTROL, op, select=selector.to_fields(), **more)
        with self._talking(), contextlib.suppress(BrokenPipeError, ConnectionResetError):
            channel.send(self._connection, request)

    def _receive(self) -> tuple[Fields, bytes]:
        with self._talking():
            packet = channel.receive(self._connection)
            if not packet.data:
                raise ConnectionError("it closed the connection")
        try:
            reply = messages.parse_reply(packet.data)
            if reply.get("op", str) != "payload":
                return reply, b""
            if not packet.descriptors:
                raise MalformedError("its answer came without a payload")
            return reply, read_payload(packet.descriptors[0])
        except MalformedError as error:
            raise ShmprofError(
                f"{self.path} does not answer as a shmprof daemon does: {error.cause}",
                "Check the socket's path.",
            ) from error
        finally:
            for descriptor in packet.descriptors:
                descriptor.close()

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_attach_connection(socket: str | None = None) -> Descriptor:
    """A connection to hand to another process, which can attach through it and do nothing else."""
    connection, _ = address.connect(socket, DEFAULT_TIMEOUT)
    with connection:
        channel.send(connection, messages.request(Role.ATTACH, "hello"))
        connection.setblocking(True)
        return Descriptor(connection.detach())


def _select(
    name: str | None,
    labels: Mapping[str, str] | None,
    pid: int | None,
    build: str | None,
    window: str | None = None,
) -> Selector:
    return Selector(name, tuple(sorted((labels or {}).items())), pid, build, window)
