"""
Adds up a store's deltas.

Memory holds the result, one page of the listing and a few objects in flight. It does not grow with
the number of deltas, and for each host it holds only a name and a few times.
"""

import random
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

from shmprof.fleet import keys
from shmprof.fleet.choice import Choice
from shmprof.fleet.deltas import open_delta
from shmprof.fleet.failures import StoreError
from shmprof.fleet.identity import identify
from shmprof.fleet.objects import CONNECTIONS, Listed, Objects, in_parallel
from shmprof.fleet.place import Place
from shmprof.profile.difference import drop_inherited
from shmprof.profile.encoding import decode_series
from shmprof.profile.series import EPOCH_LIMIT, Series, Totals
from shmprof.profile.snapshot import Hosts, Snapshot, note_host
from shmprof.profile.stamps import stamp_all, stamp_at
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.fields import Fields
from shmprof.protocol.losses import Loss, LossKind, combine_losses
from shmprof.protocol.manifest import Layout, Manifest
from shmprof.protocol.source import Source
from shmprof.system.progress import tracked

_BYTES_AHEAD = 32 << 20


@dataclass(frozen=True)
class Pulled:
    snapshot: Snapshot
    deltas: int
    unread: int


def pull(
    place: Place,
    choice: Choice,
    without: Collection[str] = (),
    on_unread: Callable[[str, ShmprofError], object] = lambda key, error: None,
) -> Pulled:
    """
    Series that differ only in the labels named in `without` are merged. An unreadable object is
    recorded as a loss and passed to `on_unread`. An unreachable store raises an error.
    """
    objects = Objects(place, writing=False)
    identity = identify(objects, create=False)
    total, days = _Sum(objects, choice, without), objects.children(keys.DELTAS)
    deltas = unread = 0
    for key, fetched in _fetch(objects, _chosen(objects, choice, days)):
        try:
            if keys.Stamp.of_key(key) is None:
                raise MalformedError("its key is not that of a delta")
            if (data := fetched.result()) is None:
                raise MalformedError("it has been deleted since it was listed")
            total.add(open_delta(key, data))
            deltas += 1
        except (MalformedError, StoreError) as error:
            unread += 1
            total.add_unread(key)
            on_unread(key, error)
    return Pulled(total.finish(identity, keys.end_of_first(days)), deltas, unread)


def _chosen(objects: Objects, choice: Choice, days: Iterable[str]) -> Iterator[Listed]:
    name = choice.selector.name
    for day in tracked(list(filter(choice.has_day, days)), "Reading days"):
        prefix = f"{keys.DELTAS}/{day}" + (f"/{keys.token(name)}" if name else "")
        for listed in objects.under(prefix):
            stamp = keys.Stamp.of_key(listed.key)
            # Consoles and file managers leave objects of their own in folders.
            if choice.has(stamp) if stamp else ".delta" in listed.key.rpartition("/")[2]:
                yield listed


def _fetch(
    objects: Objects, listing: Iterable[Listed]
) -> Iterator[tuple[str, Future[bytes | None]]]:
    ahead: deque[tuple[Listed, Future[bytes | None]]] = deque()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for listed in listing:
            ahead.append((listed, pool.submit(objects.get, listed.key)))
            while len(ahead) > CONNECTIONS or sum(one.size for one, _ in ahead) > _BYTES_AHEAD:
                oldest, fetched = ahead.popleft()
                yield oldest.key, fetched
        yield from ((listed.key, fetched) for listed, fetched in ahead)


class _Sum:
    """
    Owns one pull's totals and manifests. One thread adds deltas, and waits for `_learn`'s pool.
    """

    def __init__(self, objects: Objects, choice: Choice, without: Collection[str]) -> None:
        self._objects = objects
        self._choice = choice
        self._without = without
        self._totals = Totals()
        self._losses: dict[tuple[Source, str], Loss] = {}
        self._layouts: dict[str, Layout | ShmprofError] = {}
        self._manifests: dict[str, Manifest] = {}
        self._hosts: Hosts = {}
        # For each name and host: when its first delta starts, and when its first process attached.
        self._firsts: dict[tuple[str, str], tuple[float, float]] = {}
        self._start, self._end = float("inf"), 0.0

    def add(self, delta: Fields) -> None:
        """Add the whole delta, or raise and add nothing."""
        selector = self._choice.selector

        def is_wanted(item: Fields) -> bool:
            return selector.matches_source(Source.from_fields(item))

        items = list(filter(is_wanted, delta.records("series")))
        if unknown := {item.get("build", str) for item in items} - self._layouts.keys():
            in_parallel(self._learn, unknown)
        chosen = [
            decode_series(item, self._layout)
            for item in items
            if selector.matches_build(self._layout(item.get("build", str)))
        ]
        losses = list(map(Loss.from_fields, filter(is_wanted, delta.records("losses"))))
        started_at, taken_at = delta.optional("started_at", float), delta.get("taken_at", float)
        name, host = delta.get("name", str), delta.get("host", str)
        for series in chosen:
            note_host(self._hosts, name, host, taken_at)
            series.stamps = stamp_all(series.layout, series.segments, stamp_at(taken_at))
            start, since = self._firsts.get((name, host), (taken_at, series.since))
            self._firsts[name, host] = min(start, started_at or 0.0), min(since, series.since)
            self._start = min(self._start, started_at or series.since)
            series.source = self._merged(series.source)
            self._totals.absorb(series)
        for loss in losses:
            self._add_loss(replace(loss, source=self._merged(loss.source)))
        self._end = max(self._end, taken_at)

    def add_unread(self, key: str) -> None:
        selector = self._choice.selector
        source = Source(0, selector.name or key.split("/")[-2], selector.labels)
        self._add_loss(Loss(source, LossKind.UNREAD, self._end, detail=key))

    def _add_loss(self, loss: Loss) -> None:
        key = (loss.source, loss.kind)
        (self._losses[key],) = combine_losses(filter(None, [self._losses.get(key), loss]))

    def _merged(self, source: Source) -> Source:
        labels = tuple(label for label in source.labels if label[0] not in self._without)
        return source._replace(labels=labels)

    def _learn(self, build: str) -> None:
        try:
            manifest = self._manifest(build)
        except (MalformedError, StoreError) as error:
            cause = f"its manifest {keys.manifest(build)} cannot be read: {error.cause}"
            self._layouts[build] = MalformedError(cause, error.remedy)
        else:
            self._layouts[build] = manifest.layout
            if self._choice.selector.matches_build(manifest.layout):
                self._manifests[build] = manifest

    def _layout(self, build: str) -> Layout:
        if isinstance(known := self._layouts[build], ShmprofError):
            raise MalformedError(known.cause, known.remedy)
        return known

    def _manifest(self, build: str) -> Manifest:
        data = self._objects.get(keys.manifest(build)) if build.isalnum() else None
        remedy = "Copy it from builds/ in the state directory of a daemon that has it."
        if data is None:
            raise MalformedError("it is missing", remedy)
        if (manifest := Manifest.parse(data)).layout.build != build:
            raise MalformedError("its content does not match its name", remedy)
        return manifest

    def _expired(self, whole_from: float) -> dict[str, float]:
        """The names that attached before their first delta on some host, and when that starts."""
        expired: dict[str, float] = {}
        for (name, _), (first_start, since) in self._firsts.items():
            if max(since, (self._choice.since or 0) / 1000) < (
                until := min(first_start, whole_from)
            ):
                expired[name] = max(expired.get(name, 0.0), until)
        return expired

    def finish(self, store: str, whole_from: float) -> Snapshot:
        """Days expire oldest first, so no delta that was cut from `whole_from` on has expired."""
        is_period = self._choice.since is not None and bool(self._totals)
        blind = self._expired(whole_from)
        for series in self._totals.values():
            until = blind.get(series.source.name, 0.0)
            series.blind_until = until if series.since < until else 0.0
            series.epoch = self._epoch(store, series)
            if is_period:
                drop_inherited(series)
        losses, start = self._losses.values(), self._start if is_period else None
        totals = self._totals.values()
        return Snapshot.of(totals, self._manifests, losses, self._end, start, hosts=self._hosts)

    def _epoch(self, store: str, series: Series) -> int:
        """Pulls with the same hosts and start get one epoch, so they subtract but do not add."""
        scope = (store, sorted(self._choice.hosts), self._choice.since, series.key)
        merged = [label for label in self._choice.selector.labels if label[0] in self._without]
        return random.Random(f"{scope} {merged}").randrange(EPOCH_LIMIT)
