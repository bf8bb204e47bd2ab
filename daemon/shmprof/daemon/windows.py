"""Windows: what ran between two moments, by subtraction. Nobody's counters are ever reset."""

import errno
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shmprof.daemon.config import Limits
from shmprof.daemon.ledger import Ledger, Tally
from shmprof.daemon.quotas import check_window_count
from shmprof.daemon.state import State
from shmprof.daemon.view import View
from shmprof.profile.difference import drop_inherited, losses_since, series_since
from shmprof.profile.encoding import decode_series, encode_series
from shmprof.profile.series import Series, SeriesKey
from shmprof.protocol.errors import RefusedError
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.losses import Loss
from shmprof.protocol.source import Source
from shmprof.protocol.windows import Window


class Windows:
    """Each user has their own names. The ledger's thread runs these."""

    def __init__(self, state: State, ledger: Ledger, limits: Limits) -> None:
        self._state = state
        self._store = state.store.windows
        self._ledger = ledger
        self._limits = limits

    def start(self, view: View, user: int, name: str, restart: bool) -> Window:
        """A stopped window of that name is replaced."""
        earlier = self._store.find(user, name)
        if earlier and earlier.stopped_at is None and not restart:
            raise RefusedError(
                errno.EEXIST,
                f"the window {name} is open already",
                "Stop it first, or choose another name.",
            )
        if not earlier:
            check_window_count(self._limits, user, self._store.count(user))
        window, tally = Window(name, view.selector, time.time(), None, 0), Tally()
        series = [encode_series(one) for one in self._ledger.series(view, tally)]
        past = losses_since(tally.losses, tally.going_on)
        return self._put(user, window, series, past, None)

    def stop(self, view: View, user: int, name: str) -> tuple[int, Window]:
        """Also returns the size that it had while it was open."""
        window = self._require(user, name)
        if window.stopped_at is not None:
            raise RefusedError(
                errno.EALREADY, f"the window {name} has been stopped", "Read it with --window."
            )
        window, losses = replace(window, stopped_at=time.time()), list[Loss]()
        counted, roster = [], []
        for series in self._so_far(view, user, window, losses):
            if series.has_counted:
                counted.append(encode_series(series))
            roster.append(_member(series))
        members = sorted(roster, key=pack)
        return window.size, self._put(user, window, counted, losses, pack({"series": members}))

    def snapshot(self, view: View, user: int, name: str) -> bytes:
        window, losses = self._require(user, name), list[Loss]()
        read = self._so_far(view, user, window, losses) if window.stopped_at is None else None
        series = (
            one
            for one in read or self._stored(user, window, losses)
            if view.shows(one.source) and view.shows_build(one.layout)
        )
        visible = (
            loss for loss in losses if view.shows(loss.source)
        )  # known only after the series
        end = window.stopped_at or time.time()
        return self._ledger.encode(view, series, visible, end, window.started_at)

    def lower_baselines(self, view: View) -> None:
        """
        After a restart that lost a region, totals can be below an open window's first reading. That
        would hide what other processes count from now on.
        """
        for user, window in self._store.open_ones():
            reading, lowered = self._store.reading(user, window.name), []
            baseline = _Baseline(reading, self._state)
            for now in self._ledger.series(view.selecting(window.selector), Tally()):
                if now.key in baseline:
                    before, excess = baseline[now.key], baseline[now.key]
                    excess.subtract(now)
                    before.subtract(excess)
                    lowered.append(encode_series(before))
            losses = [Loss.from_fields(item) for item in reading.records("losses")]
            self._put(user, window, lowered, losses, None)

    def listing(self, user: int) -> bytes:
        return pack({"windows": [window.to_fields() for window in self._store.of(user)]})

    def forget(self, user: int, name: str | None) -> None:
        """With no name, all of the user's."""
        if name is not None:
            self._require(user, name)
        with self._state.store.transaction():
            self._store.remove(user, name)

    def _require(self, user: int, name: str) -> Window:
        if window := self._store.find(user, name):
            return window
        raise RefusedError(
            errno.ENOENT, f"there is no window {name}", "`shmprof window list` shows yours."
        )

    def _put(
        self,
        user: int,
        window: Window,
        series: list[dict[str, Any]],
        losses: list[Loss],
        roster: bytes | None,
    ) -> Window:
        reading = {"series": series, "losses": [loss.to_fields() for loss in losses]}
        # A test suite makes two of these for each test, so the next sweep syncs them.
        with self._state.store.without_sync(), self._ledger.transaction():
            return replace(window, size=self._store.put(user, window, reading, roster))

    def _so_far(
        self, view: View, user: int, window: Window, losses: list[Loss]
    ) -> Iterator[Series]:
        """Of the series in which nothing ran, only those of running processes."""
        reading, tally, ended = self._store.reading(user, window.name), Tally(), list[Loss]()
        now = self._ledger.series(view.selecting(window.selector), tally)
        period = (window.started_at, window.stopped_at or time.time())
        for series in series_since(now, _Baseline(reading, self._state), period, ended):
            drop_inherited(series)
            if series.key in tally.running or series.has_counted:
                yield series
        losses += losses_since(tally.losses, map(Loss.from_fields, reading.records("losses")))
        losses += ended

    def _stored(self, user: int, window: Window, losses: list[Loss]) -> Iterator[Series]:
        reading = self._store.reading(user, window.name)
        counted = _Baseline(reading, self._state)
        for member in self._store.roster(user, window.name):
            key = _key_of(member)
            yield counted[key] if key in counted else self._idle(member, key)
        losses += map(Loss.from_fields, reading.records("losses"))

    def _idle(self, member: Fields, key: SeriesKey) -> Series:
        layout = self._state.builds.layout(key.build)
        zeros = {name: np.zeros(length, np.uint64) for name, length in layout.lengths.items()}
        paths = tuple(member.list_of("paths", bytes))
        return Series(key.source, layout, zeros, member.get("since", float), paths=paths)


def _member(series: Series) -> dict[str, Any]:
    place = {"build": series.layout.build, "since": series.since, "paths": list(series.paths)}
    return series.source.to_fields() | place


def _key_of(fields: Fields) -> SeriesKey:
    return SeriesKey(Source.from_fields(fields), fields.get("build", str))


class _Baseline(Mapping[SeriesKey, Series]):
    """Decodes a series only when it is asked for: a forgotten one may have no manifest any more."""

    def __init__(self, reading: Fields, state: State) -> None:
        self._encoded = {_key_of(item): item for item in reading.records("series")}
        self._find_layout = state.builds.layout

    def __getitem__(self, key: SeriesKey) -> Series:
        return decode_series(self._encoded[key], self._find_layout)

    def __contains__(self, key: object) -> bool:
        return key in self._encoded

    def __iter__(self) -> Iterator[SeriesKey]:
        return iter(self._encoded)

    def __len__(self) -> int:
        return len(self._encoded)
