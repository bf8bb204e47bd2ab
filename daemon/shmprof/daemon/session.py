"""The conversation with one client."""

import asyncio
import contextlib
import errno
import logging
import os
import socket
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from shmprof.daemon.access import Peer
from shmprof.daemon.builds import Builds
from shmprof.daemon.connection import Connection, Message, as_socket
from shmprof.daemon.database import StateError
from shmprof.daemon.keeper import Keeper
from shmprof.daemon.ledger import View
from shmprof.daemon.quotas import Quotas
from shmprof.daemon.registry import Registry
from shmprof.profile.region_reader import Writer
from shmprof.protocol import messages
from shmprof.protocol.cursors import text_field
from shmprof.protocol.errors import MalformedError, RefusedError, ShmprofError, VersionError
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.losses import LossKind
from shmprof.protocol.messages import Claim, Role
from shmprof.protocol.source import Selector, Source
from shmprof.protocol.windows import check_window_name
from shmprof.transport.memory import create_memfd, is_sealed_memfd, read_payload, write_payload

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Services:
    """What a session works with. `serve` starts a session on a socket that a client passed in."""

    registry: Registry
    keeper: Keeper
    builds: Builds
    quotas: Quotas
    serve: Callable[[socket.socket, Peer, Role], None]


def as_refusal(error: ShmprofError | OSError) -> RefusedError:
    if isinstance(error, RefusedError):
        return error
    if isinstance(error, OSError):
        cause = f"the daemon failed: {error.strerror or error}"
        return RefusedError(error.errno or errno.EIO, cause, "See its log.")
    codes = {VersionError: errno.EPROTONOSUPPORT, StateError: errno.ENOSPC}
    return RefusedError(codes.get(type(error), errno.EINVAL), error.cause, error.remedy)


class _HungUpError(Exception):
    """The client left in the middle of an attach."""


class Session:
    """`role` is given where the way in has fixed it. Otherwise the first message does."""

    def __init__(
        self, connection: Connection, peer: Peer, role: Role | None, services: Services
    ) -> None:
        self._connection = connection
        self._peer = peer
        self._role = role
        self._greeted = False
        self._services = services
        self._lent = contextlib.ExitStack()

    async def run(self) -> None:
        with self._lent:
            await self._converse()

    async def _converse(self) -> None:
        """
        Several processes can share a connection, so one bad message does not end it. Until the
        role is fixed, it does.
        """
        while True:
            try:
                message = await self._connection.receive()
                if message is None or message.op == "error":  # never echo to another daemon
                    return
                await self._dispatch(message)
            except (ShmprofError, OSError) as error:
                refusal = as_refusal(error)
                if refusal.errno == errno.EMSGSIZE and self._role != Role.CONTROL:
                    self._services.registry.report_stranger(self._peer.uid, refusal.cause)
                self._connection.send(messages.refusal(refusal))
                if not self._greeted:
                    return

    async def _dispatch(self, message: Message) -> None:
        try:
            if not self._greeted:
                asked = messages.parse_role(message.fields)
                self._role = self._role or asked
                self._greeted = True
            if message.op not in _OPERATIONS:
                raise RefusedError(
                    errno.ENOSYS, "the daemon does not know that request", "Upgrade it."
                )
            role, handle = _OPERATIONS[message.op]
            if role == Role.CONTROL and self._role != Role.CONTROL:
                raise RefusedError(
                    errno.EPERM,
                    "this connection can only attach",
                    "Connect to the daemon's main socket to read or forget profiles.",
                )
            await handle(self, message)
        finally:
            if message.descriptor:
                message.descriptor.close()

    async def _hello(self, message: Message) -> None:
        """Says nothing but the role."""

    async def _dial(self, message: Message) -> None:
        if not message.descriptor or not (client := as_socket(message.descriptor)):
            raise MalformedError("'dial' must carry one end of a socket pair")
        message.descriptor.detach()
        assert self._role is not None
        self._services.serve(client, self._peer, self._role)

    def _writer(self, message: Message) -> Writer:
        name, labels = message.fields.get("name", bytes), message.fields.get("labels", bytes)
        source = Source.from_client(self._peer.uid, name, labels)
        return Writer(source, message.pid, time.time())

    async def _attach(self, message: Message) -> None:
        registry = self._services.registry
        writer = self._writer(message)
        size, claims = message.fields.get("size", int), messages.parse_claims(message.fields)
        keys = {claim.key for claim in claims}
        registry.pending_keys[self] = (self._peer.uid, keys)
        try:
            registry.check(writer, size)
            for claim in claims:
                if not self._services.builds.find(self._peer.uid, claim.key):
                    await self._fetch_manifest(claim)
            self._require_reader()
            granted = await registry.grant(writer, size, keys)
        except _HungUpError:
            registry.report(writer.loss(LossKind.UNFINISHED))
            return
        except (ShmprofError, OSError) as error:
            registry.report(writer.loss(LossKind.REFUSED, as_refusal(error).cause))
            raise
        finally:
            del registry.pending_keys[self]
        with granted:  # if it does not arrive, the region ends empty, which is reported
            self._connection.send(messages.reply("region"), granted)

    async def _fetch_manifest(self, claim: Claim) -> None:
        """The client writes it to a buffer of ours, so we never read a stranger's file."""
        owner, builds, quotas = self._peer.uid, self._services.builds, self._services.quotas
        self._require_reader()
        quotas.check_manifest(owner, claim.manifest_size)
        size = claim.manifest_size
        with quotas.buffer(owner, size), create_memfd("shmprof-manifest", size) as buffer:
            if not self._connection.send(messages.reply("need", key=claim.key), buffer):
                raise _HungUpError
            answer = await self._connection.receive()
            if answer is None:
                raise _HungUpError
            if answer.descriptor:
                answer.descriptor.close()
            if answer.op not in ("written", "gone"):
                raise MalformedError("'need' must be answered with 'written' or 'gone'")

            def learn() -> None:
                if not builds.find(owner, claim.key):
                    builds.learn(owner, claim.key, read_payload(buffer))

            if answer.op == "written":
                await asyncio.to_thread(learn)

    async def _announce(self, message: Message) -> None:
        """The child does not wait for an answer, so a refusal can only be recorded."""
        registry = self._services.registry
        writer = self._writer(message)
        try:
            if not message.descriptor or not is_sealed_memfd(message.descriptor):
                raise MalformedError("'announce' came without a sealed memfd")
            registry.adopt(writer, message.descriptor, message.fields.get("parent", int))
        except (ShmprofError, OSError) as error:
            registry.report(writer.loss(LossKind.REFUSED, as_refusal(error).cause))

    def _require_reader(self) -> None:
        """The kernel limits how many descriptors we can have on their way, to all clients."""
        if self._connection.has_unread_reply():
            raise RefusedError(errno.EBUSY, "the last answer has not been read", "Read it first.")

    async def _answer(self, message: Message, render: Callable[[View], bytes]) -> None:
        async with self._services.keeper.view(self._peer, _selector(message)) as view:
            view.format = message.fields.optional("format", str)
            await self._lend(lambda: render(view))

    async def _answer_from_store(self, render: Callable[[], bytes]) -> None:
        """It looks at no region, and so takes no longer when there are many."""
        async with self._services.keeper.turn(self._peer):
            await self._lend(render)

    async def _lend(self, render: Callable[[], bytes]) -> None:
        self._require_reader()
        self._lent.close()
        payload = await self._services.keeper.run(lambda: write_payload(render()))
        # The memory is ours, so it is lent only until the next request or the connection's end.
        self._lent.enter_context(payload)
        self._lent.callback(os.ftruncate, payload.fileno(), 0)
        size = os.fstat(payload.fileno()).st_size
        try:
            self._lent.enter_context(self._services.quotas.buffer(self._peer.uid, size))
        except RefusedError:
            self._lent.close()
            raise
        self._connection.send(messages.reply("payload"), payload)

    async def _snapshot(self, message: Message) -> None:
        keeper, name = self._services.keeper, _selector(message).window
        if name is None:
            await self._answer(message, keeper.ledger.snapshot)
        else:
            await self._answer(
                message, lambda view: keeper.windows.snapshot(view, self._peer.uid, name)
            )

    async def _windows(self, message: Message) -> None:
        await self._answer_from_store(lambda: self._services.keeper.windows.listing(self._peer.uid))

    async def _start(self, message: Message) -> None:
        selector, again = _selector(message), bool(message.fields.optional("restart", bool))
        name, selector = check_window_name(selector.window or ""), replace(selector, window=None)
        window = await self._services.keeper.start_window(self._peer, selector, name, again)
        self._connection.send(messages.reply("window", **window.to_fields()))

    async def _stop(self, message: Message) -> None:
        name = check_window_name(_selector(message).window or "")
        window = await self._services.keeper.stop_window(self._peer, name)
        self._connection.send(messages.reply("window", **window.to_fields()))

    async def _ps(self, message: Message) -> None:
        ledger = self._services.keeper.ledger
        await self._answer(message, lambda view: pack(ledger.listing(view).to_fields()))

    async def _status(self, message: Message) -> None:
        keeper = self._services.keeper
        await self._answer_from_store(lambda: pack(keeper.status(self._peer).to_fields()))

    async def _cut(self, message: Message) -> None:
        texts = (text_field(message.fields, name) for name in ("cursor", "place", "host"))
        is_new = await self._services.keeper.cut(self._peer, *texts)
        self._connection.send(messages.reply("cut", is_new=is_new))

    async def _pending(self, message: Message) -> None:
        cursors, name = self._services.keeper.cursors, text_field(message.fields, "cursor")
        await self._answer_from_store(lambda: cursors.pending(self._peer, name))

    async def _change(self, job: Callable[[Peer, str], None], text: str) -> None:
        async with self._services.keeper.turn(self._peer):
            await self._services.keeper.change(job, self._peer, text)
        self._connection.send(messages.reply("done"))

    async def _delivered(self, message: Message) -> None:
        await self._change(
            self._services.keeper.cursors.delivered, text_field(message.fields, "id")
        )

    async def _hold(self, message: Message) -> None:
        await self._change(self._services.keeper.cursors.hold, text_field(message.fields, "place"))

    async def _drop(self, message: Message) -> None:
        name = text_field(message.fields, "cursor")
        await self._change(self._services.keeper.cursors.drop, name)
        log.info("user %d dropped the cursor %s", self._peer.uid, name)

    async def _forget(self, message: Message) -> None:
        selector = _selector(message)
        if selector.window is not None and selector != Selector(window=selector.window):
            raise MalformedError("a window is forgotten whole", "Give --window alone.")
        count = await self._services.keeper.forget(self._peer, selector)
        log.info("user %d forgot %d series (%s)", self._peer.uid, count, str(selector) or "all")
        self._connection.send(messages.reply("forgotten", series=count))


def _selector(message: Message) -> Selector:
    selector = Selector.from_fields(Fields(message.fields.get("select", dict)))
    if selector.pid is not None and not 0 < selector.pid < 2**31:
        raise MalformedError(f"{selector.pid} is no process id", "See `shmprof ps`.")
    if selector.window is not None and selector.pid is not None:
        raise MalformedError("a window does not tell processes apart", "Leave out --pid.")
    return selector


_OPERATIONS: dict[str, tuple[Role, Callable[[Session, Message], Awaitable[None]]]] = {
    "hello": (Role.ATTACH, Session._hello),
    "dial": (Role.ATTACH, Session._dial),
    "attach": (Role.ATTACH, Session._attach),
    "announce": (Role.ATTACH, Session._announce),
    "snapshot": (Role.CONTROL, Session._snapshot),
    "ps": (Role.CONTROL, Session._ps),
    "forget": (Role.CONTROL, Session._forget),
    "windows": (Role.CONTROL, Session._windows),
    "start": (Role.CONTROL, Session._start),
    "stop": (Role.CONTROL, Session._stop),
    "status": (Role.CONTROL, Session._status),
    "cut": (Role.CONTROL, Session._cut),
    "pending": (Role.CONTROL, Session._pending),
    "delivered": (Role.CONTROL, Session._delivered),
    "hold": (Role.CONTROL, Session._hold),
    "drop": (Role.CONTROL, Session._drop),
}
