"""The requests of an instrumented process."""

import asyncio
import time
from dataclasses import replace

from shmprof.daemon.counting.quotas import Quotas
from shmprof.daemon.counting.registry import Registry
from shmprof.daemon.serving.connection import Connection, Message, as_refusal
from shmprof.daemon.state.builds import Builds
from shmprof.profile.region_reader import Writer
from shmprof.protocol import messages
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.losses import LossKind
from shmprof.protocol.messages import Claim
from shmprof.protocol.source import Source
from shmprof.protocol.windows import split_tags
from shmprof.transport.memory import create_memfd, is_sealed_memfd, read_payload


class _HungUpError(Exception):
    """The client left in the middle of an attach."""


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
        name, labels = message.fields.get("name", bytes), message.fields.get("labels", bytes)
        source = Source.from_client(self._owner, name, labels)
        others, tags = split_tags(source.labels)
        return Writer(source._replace(labels=others), message.pid, time.time(), frozenset(tags))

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
            self._connection.send(messages.reply("region"), granted)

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
