"""The requests of an instrumented process."""

import asyncio
import functools
import time
from dataclasses import replace
from typing import NamedTuple

from shmprof.daemon.counting.quotas import Quotas
from shmprof.daemon.counting.registry import Registry
from shmprof.daemon.serving.connection import Connection, Message, as_refusal
from shmprof.daemon.state.builds import Builds
from shmprof.profile.region_reader import Writer
from shmprof.protocol import messages
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.fields import Fields
from shmprof.protocol.losses import LossKind
from shmprof.protocol.messages import Claim, Role
from shmprof.protocol.source import Source
from shmprof.protocol.windows import split_tags
from shmprof.transport.channel import Packet
from shmprof.transport.memory import create_memfd, is_sealed_memfd, read_payload

_REGION = messages.reply("region")


class _HungUpError(Exception):
    """The client left in the middle of an attach."""


class _Request(NamedTuple):
    source: Source
    tags: frozenset[str]
    size: int
    keys: tuple[bytes, ...]


def _identify(owner: int, fields: Fields) -> tuple[Source, frozenset[str]]:
    source = Source.from_client(owner, fields.get("name", bytes), fields.get("labels", bytes))
    others, tags = split_tags(source.labels)
    return source._replace(labels=others), frozenset(tags)


@functools.lru_cache(16)
def _plain_request(owner: int, data: bytes) -> _Request | None:
    """None unless this is a valid first message that asks for a region with no lanes."""
    try:
        fields = Fields.unpack(data)
        is_attach = fields.get("op", str) == "attach" and messages.parse_role(fields) == Role.ATTACH
        lanes = fields.optional("lanes", int)
        if lanes or not is_attach:
            return None
        keys = tuple(claim.key for claim in messages.parse_claims(fields))
        return _Request(*_identify(owner, fields), fields.get("size", int), keys)
    except ShmprofError:
        return None


def attach_at_once(
    connection: Connection, packet: Packet, owner: int, registry: Registry, builds: Builds
) -> bool:
    """
    Answer a connection's first message with a blank, if it asks for one and needs nothing else.
    Otherwise leave the message to a session, which also makes every refusal.
    """
    if packet.too_long or not registry.blanks.ready:
        return False
    request = _plain_request(owner, packet.data)
    if not (request and all(builds.find(owner, key) for key in request.keys)):
        return False
    writer = Writer(request.source, packet.pid, time.time(), request.tags)
    if not (granted := registry.grant_blank(writer, request.size, set(request.keys))):
        return False
    connection.skip()
    with granted:
        connection.send(_REGION, granted)
    registry.expect_another(request.size)
    return True


class Attaching:
    """Handles one connection's attaches. It owns nothing, and only the event loop may use it."""

    def __init__(
        self, connection: Connection, owner: int, registry: Registry, builds: Builds, quotas: Quotas
    ) -> None:
        self._connection = connection
        self._owner = owner
        self._registry = registry
        self._builds = builds
        self._quotas = quotas

    def _writer(self, message: Message) -> Writer:
        source, tags = _identify(self._owner, message.fields)
        return Writer(source, message.pid, time.time(), tags)

    async def attach(self, message: Message) -> None:
        writer = self._writer(message)
        size, claims = message.fields.get("size", int), messages.parse_claims(message.fields)
        lanes = message.fields.optional("lanes", int) or 0
        keys = {claim.key for claim in claims}
        self._registry.pending_keys[self] = (self._owner, keys)
        try:
            for claim in claims:
                if not self._builds.find(self._owner, claim.key):
                    await self._registry.admit(writer, size, lanes)  # before the manifest travels
                    await self._fetch_manifest(claim)
            self._connection.require_reader()
            granted = await self._registry.grant(writer, size, lanes, keys)
        except _HungUpError:
            self._registry.report(writer.loss(LossKind.UNFINISHED))
            return
        except (ShmprofError, OSError) as error:
            self._registry.report(writer.loss(LossKind.REFUSED, as_refusal(error).cause))
            raise
        finally:
            del self._registry.pending_keys[self]
        with granted:  # if the send fails, the region ends empty and is reported as a loss
            self._connection.send(_REGION, granted)
        if not lanes:
            self._registry.expect_another(size)

    async def _fetch_manifest(self, claim: Claim) -> None:
        """The client writes into our memfd, so we never read a file that the client controls."""
        owner, builds, quotas = self._owner, self._builds, self._quotas
        self._connection.require_reader()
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

    async def announce(self, message: Message) -> None:
        """
        The child does not wait for an answer, so a refusal can only be recorded. A refused pool is
        no loss, since no child will use it.
        """
        fields = message.fields
        is_pool = bool(fields.optional("pool", bool))
        writer = replace(self._writer(message), pid=0 if is_pool else message.pid)
        try:
            if not message.descriptor or not is_sealed_memfd(message.descriptor):
                raise MalformedError("'announce' came without a sealed memfd")
            parent = fields.get("device", int), fields.get("parent", int)
            lanes = fields.optional("lanes", int) or 0
            await self._registry.adopt(writer, message.descriptor, lanes, parent, is_pool)
        except (ShmprofError, OSError) as error:
            if not is_pool:
                self._registry.report(writer.loss(LossKind.REFUSED, as_refusal(error).cause))
