"""The requests of a control connection."""

import contextlib
import logging
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from shmprof.daemon.access import Peer
from shmprof.daemon.counting.quotas import Quotas
from shmprof.daemon.counting.requests import Requests
from shmprof.daemon.serving.connection import Connection, Message
from shmprof.protocol import messages
from shmprof.protocol.cursors import text_field
from shmprof.protocol.errors import MalformedError, RefusedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.source import Selector
from shmprof.protocol.windows import Command, check_window_name
from shmprof.transport.descriptor import Descriptor
from shmprof.transport.memory import is_sealed_memfd

log = logging.getLogger(__name__)

_MOST_GIVEN = 64 << 20


class Answering:
    """
    Validates and answers one connection's requests. It owns the memfd of the last large answer.
    Only the event loop may use it.
    """

    def __init__(
        self, connection: Connection, peer: Peer, requests: Requests, quotas: Quotas
    ) -> None:
        self._connection = connection
        self._peer = peer
        self._requests = requests
        self._quotas = quotas
        self._lent = contextlib.ExitStack()
        self._given = b""

    async def answer(self, message: Message) -> None:
        """A request may come with more data than a message holds, in a sealed memfd."""
        with contextlib.ExitStack() as stack:
            if (given := message.descriptor) and is_sealed_memfd(given):
                size = os.fstat(given.fileno()).st_size
                if size > _MOST_GIVEN:
                    raise MalformedError(f"a request may bring {_MOST_GIVEN} bytes of counts")
                stack.enter_context(self._quotas.buffer(self._peer.uid, size))
                self._given = os.pread(given.fileno(), size, 0)
                stack.callback(setattr, self, "_given", b"")
            await getattr(self, message.op)(message.fields)

    def close(self) -> None:
        self._lent.close()

    async def _lend(
        self, request: Callable[..., Awaitable[Descriptor]], *arguments: object
    ) -> None:
        """Answer with a memfd. It is emptied at the next request, so clients cannot hoard them."""
        self._connection.require_reader()
        self._lent.close()
        payload = self._lent.enter_context(await request(self._peer, *arguments))
        self._lent.callback(os.ftruncate, payload.fileno(), 0)
        size = os.fstat(payload.fileno()).st_size
        try:
            self._lent.enter_context(self._quotas.buffer(self._peer.uid, size))
        except RefusedError:
            self._lent.close()
            raise
        self._reply("payload", payload)

    def _reply(self, op: str, descriptor: Descriptor | None = None, **fields: Any) -> None:
        self._connection.send(messages.reply(op, **fields), descriptor)

    async def snapshot(self, fields: Fields) -> None:
        known = set(fields.list_of("known", str)) if fields.optional("known", list) else set()
        format = fields.optional("format", str)
        stamps, windows = (bool(fields.optional(name, bool)) for name in ("stamps", "windows"))
        await self._lend(self._requests.snapshot, _selector(fields), format, known, stamps, windows)

    async def ps(self, fields: Fields) -> None:
        await self._lend(self._requests.processes, _selector(fields))

    async def status(self, fields: Fields) -> None:
        await self._lend(self._requests.status)

    async def windows(self, fields: Fields) -> None:
        await self._lend(self._requests.windows)

    async def start(self, fields: Fields) -> None:
        selector, again = _selector(fields), bool(fields.optional("restart", bool))
        name, selector = check_window_name(selector.window or ""), replace(selector, window=None)
        given = fields.optional("command", dict)
        command = None if given is None else Command.from_fields(Fields(given))
        window = await self._requests.start_window(self._peer, selector, name, again, command)
        self._reply("window", **window.to_fields())

    async def stop(self, fields: Fields) -> None:
        name = check_window_name(_selector(fields).window or "")
        window = await self._requests.stop_window(self._peer, name, self._given)
        self._reply("window", **window.to_fields())

    async def record(self, fields: Fields) -> None:
        command = Command.from_fields(Fields(fields.get("command", dict)))
        await self._requests.record(self._peer, command, self._given)
        self._reply("done")

    async def cut(self, fields: Fields) -> None:
        texts = (text_field(fields, name) for name in ("cursor", "place", "host"))
        self._reply("cut", is_new=await self._requests.cut(self._peer, *texts))

    async def pending(self, fields: Fields) -> None:
        await self._lend(self._requests.pending, text_field(fields, "cursor"))

    async def delivered(self, fields: Fields) -> None:
        await self._requests.delivered(self._peer, text_field(fields, "id"))
        self._reply("done")

    async def hold(self, fields: Fields) -> None:
        await self._requests.hold(self._peer, text_field(fields, "place"))
        self._reply("done")

    async def drop(self, fields: Fields) -> None:
        await self._requests.drop_cursor(self._peer, name := text_field(fields, "cursor"))
        log.info("user %d dropped the cursor %s", self._peer.uid, name)
        self._reply("done")

    async def forget(self, fields: Fields) -> None:
        selector = _selector(fields)
        if selector.window is not None and selector != Selector(window=selector.window):
            raise MalformedError(
                "a window can only be forgotten as a whole", "Give --window alone."
            )
        count = await self._requests.forget(self._peer, selector)
        log.info("user %d forgot %d series (%s)", self._peer.uid, count, str(selector) or "all")
        self._reply("forgotten", series=count)


def _selector(fields: Fields) -> Selector:
    selector = Selector.from_fields(Fields(fields.get("select", dict)))
    if selector.pid is not None and not 0 < selector.pid < 2**31:
        raise MalformedError(f"{selector.pid} is not a process id", "See `shmprof ps`.")
    if selector.window is not None and selector.pid is not None:
        raise MalformedError("a window does not tell processes apart", "Leave out --pid.")
    return selector


# The requests that need the control role. Each is answered by the method of its name.
OPERATIONS = {name for name in vars(Answering) if not name.startswith("_")} - {"answer", "close"}
