"""The requests of a control connection."""

import contextlib
import logging
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace

from shmprof.daemon.access import Peer
from shmprof.daemon.connection import Connection, Message
from shmprof.daemon.keeper import Keeper
from shmprof.daemon.quotas import Quotas
from shmprof.daemon.view import View
from shmprof.protocol import messages
from shmprof.protocol.cursors import text_field
from shmprof.protocol.errors import MalformedError, RefusedError
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.source import Selector
from shmprof.protocol.windows import check_window_name
from shmprof.transport.memory import write_payload

log = logging.getLogger(__name__)


class Answering:
    def __init__(self, connection: Connection, peer: Peer, keeper: Keeper, quotas: Quotas) -> None:
        self._connection = connection
        self._peer = peer
        self._keeper = keeper
        self._quotas = quotas
        self._lent = contextlib.ExitStack()

    def close(self) -> None:
        self._lent.close()

    async def _answer(self, message: Message, render: Callable[[View], bytes]) -> None:
        async with self._keeper.view(self._peer, _selector(message)) as view:
            view.format = message.fields.optional("format", str)
            if message.fields.optional("known", list):
                view.known_builds = set(message.fields.list_of("known", str))
            await self._lend(lambda: render(view))

    async def _answer_from_store(self, render: Callable[[], bytes]) -> None:
        """It looks at no region, and so takes no longer when there are many."""
        async with self._keeper.turn(self._peer):
            await self._lend(render)

    async def _lend(self, render: Callable[[], bytes]) -> None:
        self._connection.require_reader()
        self._lent.close()
        payload = await self._keeper.run(lambda: write_payload(render()))
        # The memory is ours, so it is lent only until the next request or the connection's end.
        self._lent.enter_context(payload)
        self._lent.callback(os.ftruncate, payload.fileno(), 0)
        size = os.fstat(payload.fileno()).st_size
        try:
            self._lent.enter_context(self._quotas.buffer(self._peer.uid, size))
        except RefusedError:
            self._lent.close()
            raise
        self._connection.send(messages.reply("payload"), payload)

    async def snapshot(self, message: Message) -> None:
        keeper, name = self._keeper, _selector(message).window
        if name is None:
            await self._answer(message, keeper.ledger.snapshot)
        else:
            await self._answer(
                message, lambda view: keeper.windows.snapshot(view, self._peer.uid, name)
            )

    async def windows(self, message: Message) -> None:
        await self._answer_from_store(lambda: self._keeper.windows.listing(self._peer.uid))

    async def start(self, message: Message) -> None:
        selector, again = _selector(message), bool(message.fields.optional("restart", bool))
        name, selector = check_window_name(selector.window or ""), replace(selector, window=None)
        window = await self._keeper.start_window(self._peer, selector, name, again)
        self._connection.send(messages.reply("window", **window.to_fields()))

    async def stop(self, message: Message) -> None:
        name = check_window_name(_selector(message).window or "")
        window = await self._keeper.stop_window(self._peer, name)
        self._connection.send(messages.reply("window", **window.to_fields()))

    async def ps(self, message: Message) -> None:
        ledger = self._keeper.ledger
        await self._answer(message, lambda view: pack(ledger.listing(view).to_fields()))

    async def status(self, message: Message) -> None:
        await self._answer_from_store(lambda: pack(self._keeper.status(self._peer).to_fields()))

    async def cut(self, message: Message) -> None:
        texts = (text_field(message.fields, name) for name in ("cursor", "place", "host"))
        is_new = await self._keeper.cut(self._peer, *texts)
        self._connection.send(messages.reply("cut", is_new=is_new))

    async def pending(self, message: Message) -> None:
        cursors, name = self._keeper.cursors, text_field(message.fields, "cursor")
        await self._answer_from_store(lambda: cursors.pending(self._peer, name))

    async def _change(self, job: Callable[[Peer, str], None], text: str) -> None:
        async with self._keeper.turn(self._peer):
            await self._keeper.change(job, self._peer, text)
        self._connection.send(messages.reply("done"))

    async def delivered(self, message: Message) -> None:
        await self._change(self._keeper.cursors.delivered, text_field(message.fields, "id"))

    async def hold(self, message: Message) -> None:
        await self._change(self._keeper.cursors.hold, text_field(message.fields, "place"))

    async def drop(self, message: Message) -> None:
        name = text_field(message.fields, "cursor")
        await self._change(self._keeper.cursors.drop, name)
        log.info("user %d dropped the cursor %s", self._peer.uid, name)

    async def forget(self, message: Message) -> None:
        selector = _selector(message)
        if selector.window is not None and selector != Selector(window=selector.window):
            raise MalformedError("a window is forgotten whole", "Give --window alone.")
        count = await self._keeper.forget(self._peer, selector)
        log.info("user %d forgot %d series (%s)", self._peer.uid, count, str(selector) or "all")
        self._connection.send(messages.reply("forgotten", series=count))


def _selector(message: Message) -> Selector:
    selector = Selector.from_fields(Fields(message.fields.get("select", dict)))
    if selector.pid is not None and not 0 < selector.pid < 2**31:
        raise MalformedError(f"{selector.pid} is no process id", "See `shmprof ps`.")
    if selector.window is not None and selector.pid is not None:
        raise MalformedError("a window does not tell processes apart", "Leave out --pid.")
    return selector


OPERATIONS: dict[str, Callable[[Answering, Message], Awaitable[None]]] = {
    "snapshot": Answering.snapshot,
    "ps": Answering.ps,
    "forget": Answering.forget,
    "windows": Answering.windows,
    "start": Answering.start,
    "stop": Answering.stop,
    "status": Answering.status,
    "cut": Answering.cut,
    "pending": Answering.pending,
    "delivered": Answering.delivered,
    "hold": Answering.hold,
    "drop": Answering.drop,
}
