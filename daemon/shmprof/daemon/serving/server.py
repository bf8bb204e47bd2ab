"""
Accepting connections, and keeping a session for each that needs one.

Most processes attach once and then only hang up. Starting a session would take longer than
answering them, so a connection stays idle until it has a message that needs a session.
"""

import asyncio
import contextlib
import functools
import logging
import socket
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from shmprof.daemon.access import Peer, identify
from shmprof.daemon.config import Config
from shmprof.daemon.counting.quotas import Quotas
from shmprof.daemon.counting.registry import Registry
from shmprof.daemon.counting.requests import Requests
from shmprof.daemon.serving.attaching import attach_at_once
from shmprof.daemon.serving.closer import Closer
from shmprof.daemon.serving.connection import Connection, as_refusal
from shmprof.daemon.serving.listener import BACKLOG, Listener
from shmprof.daemon.serving.session import Services, Session
from shmprof.daemon.state.builds import Builds
from shmprof.daemon.systemd import ServiceManager
from shmprof.protocol import messages
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.messages import Role

log = logging.getLogger(__name__)

_ACCEPT_BURST = 256
_ACCEPT_PAUSE_SECONDS = 0.05
_UNREAD_POLL_SECONDS = 0.1
_STRANGERS = -1  # stands for all users who are not let in


@dataclass
class _Caller:
    connection: Connection
    peer: Peer
    role: Role | None
    greeted: bool = False


class Server:
    """Owns the listening sockets and the sessions. Only the event loop may use it."""

    def __init__(
        self,
        config: Config,
        manager: ServiceManager,
        registry: Registry,
        builds: Builds,
        quotas: Quotas,
    ) -> None:
        self._config = config
        self._manager = manager
        self._registry = registry
        self._builds = builds
        self._quotas = quotas
        self._loop = asyncio.get_running_loop()
        self._closer = Closer(quotas)
        self._is_stopping = False
        self._listeners: list[Listener] = []
        self._sessions: dict[asyncio.Task[None], Connection] = {}
        self._idle: dict[int, _Caller] = {}  # by descriptor

    @contextlib.asynccontextmanager
    async def listening(self, path: str, requests: Requests) -> AsyncIterator[None]:
        """Serve during the block. On exit, read the queued messages and finish all requests."""
        self._services = Services(self._registry, requests, self._builds, self._quotas, self._serve)
        with contextlib.ExitStack() as stack:
            self._listen(path, stack)
            yield
            self._is_stopping, self._listeners = True, []
        for caller in list(self._idle.values()):
            self._start_session(caller)
        for connection in self._sessions.values():
            connection.stop_receiving()
        while self._sessions:
            await asyncio.wait(list(self._sessions))

    async def read_queued_messages(self) -> None:
        """Return once every session that waits for a message has read those that are queued."""
        for listener in self._listeners:
            self._accept(listener, BACKLOG)
        for caller in list(self._idle.values()):
            self._look_at(caller)
        for connection in list(self._sessions.values()):
            await connection.read_queued()

    def _listen(self, path: str, stack: contextlib.ExitStack) -> None:
        listeners = [Listener(one, name == "attach", None) for name, one in self._manager.listeners]
        for wanted, attach_only in ((path, False), (self._config.attach_socket, True)):
            if wanted and not any(one.attach_only == attach_only for one in listeners):
                listeners.append(Listener.bind(wanted, attach_only))
                stack.callback(listeners[-1].close)
        self._listeners, loop = listeners, self._loop
        for listener in listeners:
            if not self._manager.listeners:  # closing our own socket would drop its backlog
                stack.callback(self._accept, listener)
            loop.add_reader(listener.socket.fileno(), self._accept, listener)
            stack.callback(loop.remove_reader, listener.socket.fileno())

    def _accept(self, listener: Listener, most: int = _ACCEPT_BURST) -> None:
        for _ in range(most):
            try:
                client, _ = listener.socket.accept()
            except BlockingIOError:
                return
            except OSError as error:
                log.error("cannot accept a connection: %s", error.strerror)
                time.sleep(_ACCEPT_PAUSE_SECONDS)  # the listener stays readable, so do not spin
                return
            try:
                peer = identify(client, self._config.access)
            except (ShmprofError, OSError) as error:
                _refuse(self._connect(client, _STRANGERS, is_accepted=True), error)
            else:
                role = Role.ATTACH if listener.attach_only else None
                self._serve(client, peer, role, is_accepted=True)

    def _connect(self, client: socket.socket, owner: int, is_accepted: bool) -> Connection:
        discard = functools.partial(self._closer.discard, owner)
        return Connection(client, self._config.limits.message_size, discard, is_accepted)

    def _serve(
        self, client: socket.socket, peer: Peer, role: Role | None, is_accepted: bool = False
    ) -> None:
        connection = self._connect(client, peer.uid, is_accepted)
        try:
            self._quotas.add_connection(peer.uid)
        except ShmprofError as error:
            self._registry.report_unidentified(peer.uid, error.cause)
            _refuse(connection, error)
            return
        if self._is_stopping:
            connection.stop_receiving()
        if connection.may_peek and not self._is_stopping:
            self._look_at(_Caller(connection, peer, role))
        else:
            self._start_session(_Caller(connection, peer, role))

    def _look_at(self, caller: _Caller) -> None:
        """Answer at once if possible. Otherwise start a session, end the connection, or wait."""
        connection, owner = caller.connection, caller.peer.uid
        try:
            packet = connection.peek()
        except OSError:
            self._start_session(caller)  # which reports the error if it lasts
            return
        first = None if caller.greeted else packet
        if first and attach_at_once(connection, first, owner, self._registry, self._builds):
            caller.role, caller.greeted, packet = caller.role or Role.ATTACH, True, None
        if packet and (packet.data or packet.too_long or connection.has_unread_reply()):
            self._start_session(caller)
        elif packet:
            self._stop_waiting(connection)
            self._end(connection, owner)
        elif connection.fileno() not in self._idle:
            self._idle[connection.fileno()] = caller
            self._loop.add_reader(connection.fileno(), self._look_at, caller)

    def _stop_waiting(self, connection: Connection) -> None:
        if self._idle.pop(connection.fileno(), None):
            self._loop.remove_reader(connection.fileno())

    def _end(self, connection: Connection, owner: int) -> None:
        connection.close()
        self._quotas.remove_connection(owner)

    def _start_session(self, caller: _Caller) -> None:
        connection, peer = caller.connection, caller.peer
        self._stop_waiting(connection)

        def finished(task: asyncio.Task[None]) -> None:
            del self._sessions[task]
            self._end(connection, peer.uid)
            if not task.cancelled() and task.exception():
                log.error("a connection of user %d failed", peer.uid, exc_info=task.exception())

        async def serve() -> None:
            await Session(connection, peer, caller.role, caller.greeted, self._services).run()
            # An unread answer may carry a descriptor, so the connection stays in the quota.
            while connection.has_unread_reply() and not self._is_stopping:
                await asyncio.sleep(_UNREAD_POLL_SECONDS)

        task = asyncio.create_task(serve())
        self._sessions[task] = connection
        task.add_done_callback(finished)


def _refuse(connection: Connection, error: ShmprofError | OSError) -> None:
    connection.send(messages.refusal(as_refusal(error)))
    connection.close()
