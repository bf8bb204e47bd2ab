"""The conversation with one client."""

import contextlib
import errno
import socket
from collections.abc import Callable
from dataclasses import dataclass

from shmprof.daemon.access import Peer
from shmprof.daemon.counting.quotas import Quotas
from shmprof.daemon.counting.registry import Registry
from shmprof.daemon.counting.requests import Requests
from shmprof.daemon.serving.answering import OPERATIONS, Answering
from shmprof.daemon.serving.attaching import Attaching
from shmprof.daemon.serving.connection import Connection, Message, as_refusal, as_socket
from shmprof.daemon.state.builds import Builds
from shmprof.protocol import messages
from shmprof.protocol.errors import MalformedError, RefusedError, ShmprofError
from shmprof.protocol.messages import Role


@dataclass(frozen=True)
class Services:
    """What a session works with. `serve` starts a session on a socket that a client passed in."""

    registry: Registry
    requests: Requests
    builds: Builds
    quotas: Quotas
    serve: Callable[[socket.socket, Peer, Role], None]


class Session:
    """
    Owns one connection's role and request handlers. Only the event loop may use it. If `role` is
    None, the first message sets it.
    """

    def __init__(
        self,
        connection: Connection,
        peer: Peer,
        role: Role | None,
        greeted: bool,
        services: Services,
    ) -> None:
        self._connection = connection
        self._peer = peer
        self._role = role
        self._greeted = greeted
        self._services = services
        self._attaching = Attaching(
            connection, peer.uid, services.registry, services.builds, services.quotas
        )
        self._answering = Answering(connection, peer, services.requests, services.quotas)

    async def run(self) -> None:
        with contextlib.closing(self._answering):
            await self._converse()

    async def _converse(self) -> None:
        """Several processes can share a connection, so only a bad first message ends it."""
        while True:
            try:
                message = await self._connection.receive()
                # Answering a daemon's error would loop.
                if message is None or message.op == "error":
                    return
                await self._dispatch(message)
            except (ShmprofError, OSError) as error:
                refusal = as_refusal(error)
                if refusal.errno == errno.EMSGSIZE and self._role != Role.CONTROL:
                    self._services.registry.report_unidentified(self._peer.uid, refusal.cause)
                self._connection.send(messages.refusal(refusal))
                if not self._greeted:
                    return

    async def _dispatch(self, message: Message) -> None:
        try:
            if not self._greeted:
                asked = messages.parse_role(message.fields)
                self._role = self._role or asked
                self._greeted = True
            await self._handle(message)
        finally:
            if message.descriptor:
                message.descriptor.close()

    async def _handle(self, message: Message) -> None:
        match message.op:
            case "hello":  # it only sets the role
                pass
            case "dial":
                self._dial(message)
            case "attach" | "attach_lanes":
                await self._attaching.attach(message)
            case "announce":
                await self._attaching.announce(message)
            case op if op not in OPERATIONS:
                raise RefusedError(
                    errno.ENOSYS, "the daemon does not know that request", "Upgrade it."
                )
            case _ if self._role == Role.CONTROL:
                await self._answering.answer(message)
            case _:
                raise RefusedError(
                    errno.EPERM,
                    "this connection can only attach",
                    "Connect to the daemon's main socket to read or forget profiles.",
                )

    def _dial(self, message: Message) -> None:
        if not message.descriptor:  # the kernel drops one that we have no room for
            cause = "a connection's descriptor did not arrive. Raise the daemon's RLIMIT_NOFILE"
            self._services.registry.report_unidentified(self._peer.uid, cause)
        if not message.descriptor or not (client := as_socket(message.descriptor)):
            raise MalformedError("'dial' must carry one end of a socket pair")
        message.descriptor.detach()
        assert self._role is not None
        self._services.serve(client, self._peer, self._role)
