"""The daemon as a whole: starting, accepting connections, and stopping."""

import asyncio
import contextlib
import logging
import os
import socket
import time
from collections.abc import Callable

from shmprof.daemon.access import Peer, identify
from shmprof.daemon.config import Config
from shmprof.daemon.connection import Connection, as_refusal
from shmprof.daemon.database import StateError
from shmprof.daemon.keeper import Keeper
from shmprof.daemon.listener import Listener, remove_if_stale
from shmprof.daemon.quotas import Quotas
from shmprof.daemon.recovery import boot_id, recover
from shmprof.daemon.registry import Registry
from shmprof.daemon.session import Services, Session
from shmprof.daemon.state import State, default_state_directory
from shmprof.daemon.systemd import ServiceManager
from shmprof.protocol import messages
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.messages import Role
from shmprof.transport import address

log = logging.getLogger(__name__)

_ACCEPT_BURST = 256
_ACCEPT_PAUSE_SECONDS = 0.05
_UNREAD_POLL_SECONDS = 0.1


class Server:
    def __init__(self, config: Config, manager: ServiceManager) -> None:
        self._config = config
        self._manager = manager
        self._stop = asyncio.Event()
        self._sessions: dict[asyncio.Task[None], Connection] = {}

    def stop(self) -> None:
        self._stop.set()

    async def run(self, on_ready: Callable[[], object] = lambda: None) -> None:
        """Serve until `stop`, then save everything."""
        config, boot = self._config, boot_id()
        path = self._main_socket()
        with contextlib.ExitStack() as stack:
            state = State(config.state_dir or default_state_directory(path))
            stack.callback(state.close)
            quotas = Quotas(config.limits, state.builds)
            registry = Registry(state, quotas, self._manager, config.backing, boot)
            keeper = Keeper(state, registry, quotas, config, boot)
            stack.callback(keeper.close)
            self._services = Services(registry, keeper, state.builds, quotas, self._serve)
            await keeper.take_over(*recover(state, self._manager, boot))

            keeping = asyncio.create_task(keeper.keep())
            keeping.add_done_callback(lambda _: self.stop())
            try:
                with contextlib.ExitStack() as listening:
                    self._listen(path, listening)
                    log.info(
                        "listening on %s, with %s regions and state in %s",
                        *(path, config.backing, state.directory),
                    )
                    self._manager.notify("READY=1")
                    on_ready()
                    await self._stop.wait()
                    self._manager.notify("STOPPING=1")
                await self._drain()
            finally:
                keeper.stop()
                saved = await keeping
            if not saved:
                raise StateError("stopped without saving everything", "See the errors above.")
            log.info("stopped, with %d regions still running", len(registry.regions))

    def _main_socket(self) -> str:
        for name, listening in self._manager.listeners:
            if name != "attach":
                return str(listening.getsockname())
        path = address.named_socket(self._config.socket)
        if path is None and os.path.isdir(address.runtime_directory()):
            path = address.user_socket()
        if path is None and os.geteuid() != 0 and not os.access("/run/shmprof", os.W_OK):
            raise ShmprofError(
                f"there is no runtime directory {address.runtime_directory()} for the socket",
                "Name one with --socket or SHMPROF_SOCKET.",
            )
        path = path or address.SYSTEM_SOCKET
        address.check_length(path)
        if os.path.abspath(path) == os.path.abspath(self._config.attach_socket or "."):
            raise ShmprofError(
                f"{path} cannot be both sockets", "Give --attach-socket its own path."
            )
        # A second daemon should hear about the socket, not about the state directory.
        with contextlib.suppress(OSError):
            remove_if_stale(path)
        return path

    def _listen(self, path: str, stack: contextlib.ExitStack) -> None:
        listeners = [Listener(one, name == "attach", None) for name, one in self._manager.listeners]
        for wanted, attach_only in ((path, False), (self._config.attach_socket, True)):
            if wanted and not any(one.attach_only == attach_only for one in listeners):
                listeners.append(Listener.bind(wanted, attach_only))
                stack.callback(listeners[-1].close)
        loop = asyncio.get_running_loop()
        for listener in listeners:
            if not self._manager.listeners:  # the backlog goes with a socket of our own
                stack.callback(self._accept, listener)
            loop.add_reader(listener.socket.fileno(), self._accept, listener)
            stack.callback(loop.remove_reader, listener.socket.fileno())

    def _accept(self, listener: Listener) -> None:
        for _ in range(_ACCEPT_BURST):
            try:
                client, _ = listener.socket.accept()
            except BlockingIOError:
                return
            except OSError as error:
                log.error("cannot accept a connection: %s", error.strerror)
                time.sleep(_ACCEPT_PAUSE_SECONDS)  # the listener stays readable
                return
            try:
                peer = identify(client, self._config.access)
            except (ShmprofError, OSError) as error:
                _turn_away(Connection(client, 0), error)
            else:
                self._serve(client, peer, Role.ATTACH if listener.attach_only else None)

    def _serve(self, client: socket.socket, peer: Peer, role: Role | None) -> None:
        connection = Connection(client, self._config.limits.message_size)
        try:
            self._services.quotas.add_connection(peer.uid)
        except ShmprofError as error:
            self._services.registry.report_stranger(peer.uid, error.cause)
            _turn_away(connection, error)
            return
        if self._stop.is_set():
            connection.stop_receiving()

        def finished(task: asyncio.Task[None]) -> None:
            del self._sessions[task]
            connection.close()
            self._services.quotas.remove_connection(peer.uid)
            if not task.cancelled() and task.exception():
                log.error("a connection of user %d failed", peer.uid, exc_info=task.exception())

        async def serve() -> None:
            await Session(connection, peer, role, self._services).run()
            # An unread answer may hold a descriptor of ours, so the connection goes on counting.
            while connection.has_unread_reply() and not self._stop.is_set():
                await asyncio.sleep(_UNREAD_POLL_SECONDS)

        task = asyncio.create_task(serve())
        self._sessions[task] = connection
        task.add_done_callback(finished)

    async def _drain(self) -> None:
        """Take the regions that children have already sent, and finish the requests in hand."""
        for connection in self._sessions.values():
            connection.stop_receiving()
        while self._sessions:
            await asyncio.wait(list(self._sessions))


def _turn_away(connection: Connection, error: ShmprofError | OSError) -> None:
    connection.send(messages.refusal(as_refusal(error)))
    connection.close()
