"""A blocking client of the daemon."""

import contextlib
import importlib
import socket as sockets
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Self, TypeVar

from shmprof.control import requests
from shmprof.control.requests import Delta, Request, select
from shmprof.protocol import messages
from shmprof.protocol.messages import Role
from shmprof.protocol.processes import Listing
from shmprof.protocol.windows import Window
from shmprof.transport import address, channel
from shmprof.transport.descriptor import Descriptor

if TYPE_CHECKING:
    from shmprof.profile.snapshot import Snapshot
    from shmprof.protocol.status import Status

T = TypeVar("T")

DEFAULT_TIMEOUT = 120.0


class Collector:
    """
    One connection, for one thread at a time. Each method covers the profiles that the caller may
    read and that match all of its arguments, and raises ShmprofError if it fails.
    """

    def __init__(self, connection: sockets.socket, path: str) -> None:
        self._connection = connection
        self._snapshots = requests.Snapshots()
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
        format: str | None = None,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> "Snapshot":
        """
        The counts of running and ended processes, or with `pid`, of one running process. With
        `window`, what ran in that one, so far if it is open. `format` is that of the manifests,
        such as "metric". `meanwhile` is called while the daemon works.
        """

        def prepare() -> None:
            importlib.import_module("shmprof.profile.snapshot_file")  # and with it numpy
            meanwhile()

        selector = select(name, labels, pid, build, window)
        return self._ask(self._snapshots.request(selector, format), prepare)

    def snapshot_file(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
        build: str | None = None,
        window: str | None = None,
    ) -> bytes:
        """The same as `snapshot`, as the bytes of a file, for a caller who only passes it on."""
        return self._ask(requests.snapshot_file(select(name, labels, pid, build, window)))

    def processes(
        self,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        pid: int | None = None,
    ) -> Listing:
        """The running processes, and the known losses."""
        return self._ask(requests.processes(select(name, labels, pid)))

    def status(self) -> "Status":
        """The daemon's health, what it stores for the caller, and the cursors."""
        return self._ask(requests.status())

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
        return self._ask(requests.forget(select(name, labels, pid, build, window)))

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
        return self._ask(requests.start_window(select(name, labels, None, build, window), restart))

    def stop_window(self, window: str) -> Window:
        return self._ask(requests.stop_window(window))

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
        return self._ask(requests.windows())

    def cut(self, cursor: str, place: str, host: str) -> bool:
        """
        Turn all that has run since this cursor's last cut into pending deltas. Returns False, and
        does nothing, while the caller's last cut is still pending.
        """
        return self._ask(requests.cut(cursor, place, host))

    def pending(self, cursor: str) -> Delta | None:
        """The oldest delta that has not been delivered."""
        return self._ask(requests.pending(cursor))

    def delivered(self, delta: str) -> None:
        """The delta with this id is safely stored, and the daemon can let go of it."""
        self._ask(requests.delivered(delta))

    def hold(self, place: str) -> None:
        """Keep retention by age from deleting anything before the first cut for this place."""
        self._ask(requests.hold(place))

    def drop_cursor(self, cursor: str) -> None:
        """Its pending deltas go too, and a later cut starts with all that the daemon has."""
        self._ask(requests.drop_cursor(cursor))

    def _ask(self, request: Request[T], meanwhile: Callable[[], object] = lambda: None) -> T:
        with requests.talking(self.path, self.close):
            # A daemon that turns a connection away says why, and may close before we have spoken.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                channel.send(self._connection, request.message)
            meanwhile()
            answer = requests.open_answer(channel.receive(self._connection), self.path)
        return request.parse(answer)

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
