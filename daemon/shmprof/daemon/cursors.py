"""
Cutting deltas: what has run since a store was last given any.

A delta gets a random id and is stored in the transaction that advances the baselines. It stays
until it is reported as delivered, so every attempt to upload it has the same id and content.
"""

import errno
import secrets
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from shmprof.daemon.access import Peer
from shmprof.daemon.config import Limits
from shmprof.daemon.ledger import Ledger, Tally
from shmprof.daemon.quotas import check_cursor_count
from shmprof.daemon.state import State
from shmprof.daemon.view import View
from shmprof.profile.difference import advance, losses_since
from shmprof.profile.encoding import decode_series, encode_series, encoded_size
from shmprof.profile.series import SeriesKey
from shmprof.profile.snapshot_file import encode_parts
from shmprof.protocol.errors import RefusedError
from shmprof.protocol.fields import pack
from shmprof.protocol.losses import Loss, LossKind, combine_losses

Encoded = dict[str, Any]

# A cut is divided into deltas of about this many bytes of counts and manifests.
_DELTA_SIZE = 32 << 20


class Cursors:
    """The ledger's thread runs these."""

    def __init__(self, state: State, ledger: Ledger, limits: Limits) -> None:
        self._state = state
        self._store = state.store.cursors
        self._ledger = ledger
        self._limits = limits

    def hold(self, peer: Peer, place: str) -> None:
        """For a store that has not yet told its name. The first cut for it takes over."""
        own = self._store.listed(peer.uid)
        if not any(cursor.place == place for cursor in own):
            check_cursor_count(self._limits, peer.uid, len(own))
            with self._state.store.transaction():
                self._store.put(peer.uid, place, place, peer.scope, None)

    def cut(self, view: View, peer: Peer, name: str, place: str, host: str) -> bool:
        """Does nothing while the last cut is pending, so an outage takes no more and more room."""
        own = {cursor.name: cursor for cursor in self._store.listed(peer.uid)}
        # A user who has lost the right to read a delta could never deliver it.
        if name in own and own[name].pending and self._store.oldest(name, peer.scope):
            return False
        if name not in own:
            check_cursor_count(self._limits, peer.uid, len(own.keys() - {place}))
        head = {"host": host, "started_at": self._store.cut_at(peer.uid, name)}
        now, tally, settled = time.time(), Tally(), self._store.settled(name)
        seen: set[SeriesKey] = set()
        baselines: dict[SeriesKey, Encoded] = {}
        changes: list[Encoded] = []
        for series in self._ledger.series(view, tally, settled):
            stored = self._store.baseline(name, series.key)
            before = decode_series(stored, self._state.builds.layout) if stored else None
            change, reached = advance(before, series)
            seen.add(series.key)
            if change.has_counted:
                changes.append(encode_series(change))
                baselines[series.key] = encode_series(reached)
        # A store lacks evicted counts only if it was still waiting for them, and is then owed word.
        known = combine_losses(loss for loss in tally.losses if loss.kind != LossKind.EVICTED)
        losses = losses_since(known, self._store.losses(name, peer.scope, is_told=True))
        losses += self._store.losses(name, peer.scope, is_told=False)
        losses += self._before_first_cut(tally, peer, name, place)
        active = {key.source for key in baselines}
        losses += [replace(loss, times=0) for loss in tally.going_on if loss.source in active]

        # If a region is lost after this, its series must not fall below the baseline: what other
        # processes then count would only fill that gap.
        self._ledger.checkpoint([one for one in view.regions if one.writer.source in active])
        with self._ledger.transaction():
            self._store.put(peer.uid, name, place, peer.scope, now)
            if name != place and place in own:
                self._store.remove(place, peer.uid)
            for key, counts in baselines.items():
                self._store.set_baseline(name, key, counts)
            for key in seen - settled:
                self._store.settle(name, key)
            self._store.clear_losses(name, peer.scope)
            for loss in known:
                self._store.put_loss(name, loss, is_told=True)
            for part in self._parts(changes, combine_losses(losses)):
                delta = head | part | {"id": secrets.token_hex(16), "taken_at": now}
                builds = {series["build"] for series in part["series"]}
                self._store.enqueue(name, peer.uid, peer.scope, builds, delta)
            self._store.note_pushed()
        return True

    def _before_first_cut(self, tally: Tally, peer: Peer, name: str, place: str) -> list[Loss]:
        """A store that is new to an owner lacks all that was evicted, or went during its hold."""
        held = self._store.losses(place, peer.scope, is_told=False)
        evicted = combine_losses(loss for loss in tally.losses if loss.kind == LossKind.EVICTED)
        gone = {(loss.source, loss.kind): loss for loss in held + evicted}.values()
        return [loss for loss in gone if name not in self._store.covering(loss.source.owner)]

    def _parts(self, changes: list[Encoded], losses: list[Loss]) -> Iterator[Encoded]:
        part: Encoded = {"series": [], "losses": [loss.to_fields() for loss in losses]}
        size, builds = 0, set[str]()
        for series in changes:
            if size > _DELTA_SIZE:
                yield part
                part, size, builds = {"series": [], "losses": []}, 0, set()
            part["series"].append(series)
            size += encoded_size(series)
            if series["build"] not in builds:
                builds.add(series["build"])
                size += self._state.builds.size(series["build"])
        if part["series"] or part["losses"]:
            yield part

    def pending(self, peer: Peer, name: str) -> bytes:
        """The oldest delta that the peer may read, whoever cut it."""
        delta = self._store.oldest(name, peer.scope)
        if delta is None:
            return pack({})
        series = delta.list_of("series", dict)
        snapshot = encode_parts(
            series,
            map(self._state.builds.manifest, sorted({one["build"] for one in series})),
            map(Loss.from_fields, delta.records("losses")),
            delta.get("taken_at", float),
            delta.optional("started_at", float),
        )
        names = {"id": delta.get("id", str), "host": delta.get("host", str)}
        return pack(names | {"snapshot": snapshot})

    def delivered(self, peer: Peer, delta: str) -> None:
        """Saying it twice does no harm."""
        with self._state.store.transaction():
            self._store.dequeue(delta, peer.scope)
            self._store.note_pushed()

    def drop(self, peer: Peer, name: str) -> None:
        if not any(cursor.name == name for cursor in self._store.listed(peer.scope)):
            raise RefusedError(
                errno.ENOENT, f"there is no cursor {name}", "`shmprof cursor list` shows yours."
            )
        with self._state.store.transaction():
            self._store.remove(name, peer.scope)
