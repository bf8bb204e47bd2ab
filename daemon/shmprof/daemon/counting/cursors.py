"""
Cuts deltas. A delta holds what has run since the previous cut for the same store.

A delta gets a random id and is saved in the transaction that advances the baselines. It is kept
until its delivery is reported, so every attempt to upload it has the same id and content.
"""

import errno
import secrets
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from shmprof.daemon.access import Peer
from shmprof.daemon.config import Limits
from shmprof.daemon.counting.ledger import Ledger, Tally
from shmprof.daemon.counting.quotas import check_cursor_count
from shmprof.daemon.counting.view import View
from shmprof.daemon.state.directory import State
from shmprof.profile.difference import advance, losses_since
from shmprof.profile.encoding import decode_series, encode_series, encoded_size
from shmprof.profile.series import SeriesKey
from shmprof.profile.snapshot_file import encode_parts
from shmprof.protocol.cursors import Cursor
from shmprof.protocol.errors import RefusedError
from shmprof.protocol.fields import pack
from shmprof.protocol.losses import Loss, LossKind, combine_losses

Encoded = dict[str, Any]

# A cut is divided into deltas of about this many bytes of counts and manifests.
_DELTA_SIZE = 32 << 20


class Cursors:
    """Keeps all its state in the database. Only the counting thread may use it."""

    def __init__(self, state: State, ledger: Ledger, limits: Limits) -> None:
        self._state = state
        self._tables = state.totals.cursors
        self._ledger = ledger
        self._limits = limits

    def listed(self, peer: Peer) -> list[Cursor]:
        return self._tables.listed(peer.scope)

    def hold(self, peer: Peer, place: str) -> None:
        """Add a placeholder cursor for a store whose id is not known yet. A cut replaces it."""
        own = self._tables.listed(peer.uid)
        if not any(cursor.place == place for cursor in own):
            check_cursor_count(self._limits, peer.uid, len(own))
            with self._state.totals.transaction():
                self._tables.put(peer.uid, place, place, peer.scope, None)

    def cut(self, view: View, peer: Peer, name: str, place: str, host: str) -> bool:
        """Does nothing while the last cut is pending, so deltas do not pile up in an outage."""
        own = {cursor.name: cursor for cursor in self._tables.listed(peer.uid)}
        # Ignore a pending delta that the user may no longer read, since they cannot deliver it.
        if name in own and own[name].pending and self._tables.oldest(name, peer.scope):
            return False
        if name not in own:
            check_cursor_count(self._limits, peer.uid, len(own.keys() - {place}))
        head = {"host": host, "started_at": self._tables.cut_at(peer.uid, name)}
        tally, settled = Tally(), self._tables.settled(name)
        seen: set[SeriesKey] = set()
        baselines: dict[SeriesKey, Encoded] = {}
        changes: list[Encoded] = []
        for series in self._ledger.series(view, tally, settled):
            saved = self._tables.baseline(name, series.key)
            before = decode_series(saved, self._state.builds.layout) if saved else None
            # A store is told once that the last process has ended, even if it counted no more.
            has_ended = before and series.until > before.until and series.key not in tally.running
            change, reached = advance(before, series)
            seen.add(series.key)
            if has_ended or change.has_counted:
                changes.append(encode_series(change))
                baselines[series.key] = encode_series(reached)
        now = time.time()  # after the reading, so that nothing in the delta ran later
        view.begin_rounds()
        # An eviction matters to a store only if it was still waiting for those counts. Retention
        # has then recorded a loss for that store alone, so the general one is left out here.
        known = combine_losses(loss for loss in tally.losses if loss.kind != LossKind.EVICTED)
        losses = losses_since(known, self._tables.losses(name, peer.scope, is_told=True))
        losses += self._tables.losses(name, peer.scope, is_told=False)
        losses += self._before_first_cut(tally, peer, name, place)
        active = {key.source for key in baselines}
        losses += [replace(loss, times=0) for loss in tally.ongoing if loss.source in active]

        # Checkpoint first. If a region were lost later and its series fell below the baseline, the
        # new counts of other processes would fill that gap and never be pushed.
        self._ledger.checkpoint(view.regions, only=active)
        with self._ledger.transaction():
            self._tables.put(peer.uid, name, place, peer.scope, now)
            if name != place and place in own:
                self._tables.remove(place, peer.uid)
            for key, counts in baselines.items():
                self._tables.set_baseline(name, key, counts)
            for key in seen - settled:
                self._tables.settle(name, key)
            self._tables.clear_losses(name, peer.scope)
            for loss in known:
                self._tables.put_loss(name, loss, is_told=True)
            for part in self._parts(changes, combine_losses(losses)):
                delta = head | part | {"id": secrets.token_hex(16), "taken_at": now}
                builds = {series["build"] for series in part["series"]}
                self._tables.enqueue(name, peer.uid, peer.scope, builds, delta)
            self._tables.note_pushed()
        return True

    def _before_first_cut(self, tally: Tally, peer: Peer, name: str, place: str) -> list[Loss]:
        """The counts deleted before a store's first cut for their owner, as losses to report."""
        held = self._tables.losses(place, peer.scope, is_told=False)
        evicted = combine_losses(loss for loss in tally.losses if loss.kind == LossKind.EVICTED)
        gone = {(loss.source, loss.kind): loss for loss in held + evicted}.values()
        return [loss for loss in gone if name not in self._tables.covering(loss.source.owner)]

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
        delta = self._tables.oldest(name, peer.scope)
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
        """Delete a delta that has reached its store. This is idempotent."""
        with self._state.totals.transaction():
            self._tables.dequeue(delta, peer.scope)
            self._tables.note_pushed()

    def drop(self, peer: Peer, name: str) -> None:
        if not any(cursor.name == name for cursor in self._tables.listed(peer.scope)):
            raise RefusedError(
                errno.ENOENT, f"there is no cursor {name}", "`shmprof cursor list` shows yours."
            )
        with self._state.totals.freeing(), self._state.totals.transaction():
            self._tables.remove(name, peer.scope)
