"""
Adds up a store's packs, and the deltas that are in none.

Memory holds the result, one page of the listing, a few objects in flight, and the list of what has
been packed on one day. For each host it holds only a name and a few times.
"""

import contextlib
import random
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from shmprof.fleet import keys
from shmprof.fleet.choice import Choice
from shmprof.fleet.deltas import open_delta
from shmprof.fleet.failures import StoreError, UnreachableError
from shmprof.fleet.heads import Head, months_in, read_head
from shmprof.fleet.identity import identify
from shmprof.fleet.manifests import Manifests
from shmprof.fleet.objects import Listed, Objects, read_ahead
from shmprof.fleet.packs import RESTORE, Pack, Replaced, read_block
from shmprof.fleet.parts import Losses, Part, Watches, part_of_block, part_of_delta
from shmprof.fleet.place import Place
from shmprof.profile.difference import drop_inherited
from shmprof.profile.series import EPOCH_LIMIT, Series, Totals
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.losses import Loss, LossKind
from shmprof.protocol.source import Source
from shmprof.system.progress import tracked

_MOST_ATTEMPTS = 50


@dataclass(frozen=True)
class Pulled:
    """`deltas` and `unread` count objects. `choice` is the one given, unless an age had to move."""

    snapshot: Snapshot
    deltas: int
    unread: int
    choice: Choice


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
    manifests = Manifests(objects, choice.selector.matches_build)
    for _ in range(_MOST_ATTEMPTS):
        with contextlib.suppress(_SweptError):
            reading = _Reading(objects, manifests, choice, without)
            snapshot = reading.read(identity)
            for key, error in reading.unread.items():
                on_unread(key, error)
            return Pulled(snapshot, reading.deltas, len(reading.unread), reading.choice)
    raise UnreachableError(
        f"`compact` keeps deleting objects of {place} while they are being read",
        "Give it a --grace that is longer than a pull takes.",
    )


class _SweptError(Exception):
    """A compaction may have deleted objects before they were listed or read."""


class _Reading:
    """One attempt, which keeps to the heads that it finds at its start."""

    def __init__(
        self, objects: Objects, manifests: Manifests, choice: Choice, without: Collection[str]
    ) -> None:
        self._objects = objects
        self._manifests = manifests
        months = filter(choice.has_month, months_in(objects))
        self._heads = {month: read_head(objects, month) for month in months}
        self._notices: dict[str, str] = {}
        self.deltas = 0
        self.unread: dict[str, ShmprofError] = {}
        self._packs: list[Pack] = []
        for entry in (entry for head in self._heads.values() for entry in head.packs):
            if any(map(choice.has_day, entry.days)):
                with self._noting(entry.key, keys.month_of(entry.period)):
                    self._packs.append(Pack(objects, entry))
        sections = [section for pack in self._packs for section in pack.index.sections]
        self.choice = choice.around([(one.day, one.first, one.last) for one in sections])
        self._sum = _Sum(self.choice, without)

    def read(self, store: str) -> Snapshot:
        for pack in tracked(self._packs, "Reading packs"):
            with self._noting(pack.entry.key, keys.month_of(pack.entry.period)):
                self._add_pack(pack)
        days = self._objects.children(keys.DELTAS)
        for day in tracked(list(filter(self.choice.has_day, days)), "Reading days"):
            self._add_deltas(day)
        self._check_heads()
        for key in self.unread:
            self._sum.add_unread(key)
        packed = (day for head in self._heads.values() for day in head.days)
        return self._sum.finish(store, self._manifests, keys.end_of_first([*days, *packed]))

    @contextlib.contextmanager
    def _noting(self, key: str, month: str) -> Iterator[None]:
        try:
            yield
        except (MalformedError, StoreError) as error:
            if not self.unread and keys.is_day(f"{month}-01"):  # spares the rest of a lost attempt
                self._newest(month)
            self.unread[key] = error

    def _add_pack(self, pack: Pack) -> None:
        for _, block in read_ahead(partial(read_block, self._objects), pack.chosen(self.choice)):
            self._sum.add(part_of_block(block.result(), self.choice.selector, self._manifests))
        self.deltas += 1

    def _add_deltas(self, day: str) -> None:
        for listed, data in read_ahead(self._objects.read, self._unpacked(day)):
            with self._noting(listed.key, keys.month_of(day)):
                if keys.Stamp.of_key(listed.key) is None:
                    raise MalformedError("its key is not that of a delta")
                delta = open_delta(listed.key, data.result())
                self._sum.add(part_of_delta(delta, self.choice.selector, self._manifests))
                self.deltas += 1

    def _unpacked(self, day: str) -> Iterator[Listed]:
        name, replaced = self.choice.selector.name, Replaced(self._packs, day)
        prefix = f"{keys.DELTAS}/{day}" + (f"/{keys.token(name)}" if name else "")
        for listed in self._objects.under(prefix):
            stamp, file = keys.Stamp.of_key(listed.key), listed.key.rpartition("/")[2]
            if file == keys.DELTAS_NOTICE and keys.is_day(day):
                self._notices[day] = listed.key
            elif stamp is None:
                # Consoles and file managers leave objects of their own in folders.
                yield from [listed] * (".delta" in file)
            elif self.choice.has(stamp):
                with self._noting(listed.key, keys.month_of(day)):
                    if not replaced.holder("deltas", listed.key, stamp):
                        yield listed

    def _newest(self, month: str) -> Head:
        newest = read_head(self._objects, month)
        if newest.swept > self._heads.get(month, Head(month)).number:
            raise _SweptError
        return newest

    def _check_heads(self) -> None:
        months = filter(self.choice.has_month, months_in(self._objects))
        packed = {day for month in months for day in self._newest(month).days}
        for day in self._notices.keys() - packed:
            lost = f"{keys.PACKS}/{keys.month_of(day)}"
            cause = f"{day} has been compacted, and its pack or head is missing from {lost}"
            self.unread[self._notices[day]] = MalformedError(cause, RESTORE)


class _Sum:
    """Owns one pull's totals."""

    def __init__(self, choice: Choice, without: Collection[str]) -> None:
        self._choice = choice
        self._without = without
        self._totals = Totals()
        self._losses = Losses()
        self._watches: dict[str, Watches] = {}  # by name
        self._end = 0.0

    def add(self, part: Part) -> None:
        for series, _, _ in part.counted:
            series.source = self._merged(series.source)
            self._totals.absorb(series)
        for watches in {id(one.watches): one.watches for one in part.counted}.values():
            self._watches.setdefault(part.name, Watches()).add(watches)
        self._add_losses(part.losses)
        self._end = max(self._end, part.taken_at)

    def add_unread(self, key: str) -> None:
        selector = self._choice.selector
        source = Source(0, selector.name or key.split("/")[-2], selector.labels)
        self._losses.add([Loss(source, LossKind.UNREAD, self._end, detail=key)])

    def _add_losses(self, losses: Iterable[Loss]) -> None:
        self._losses.add(replace(loss, source=self._merged(loss.source)) for loss in losses)

    def _merged(self, source: Source) -> Source:
        labels = tuple(label for label in source.labels if label[0] not in self._without)
        return source._replace(labels=labels)

    def _expired(self, whole_from: float) -> dict[str, float]:
        """The names that attached before their first delta on some host, and when that starts."""
        expired: dict[str, float] = {}
        for name, watches in self._watches.items():
            for watch in watches.values():
                until = min(watch.first_start, whole_from)
                if max(watch.attached, (self._choice.since or 0) / 1000) < until:
                    expired[name] = max(expired.get(name, 0.0), until)
        return expired

    def finish(self, store: str, manifests: Manifests, whole_from: float) -> Snapshot:
        """Days expire oldest first, so no delta that was cut from `whole_from` on has expired."""
        is_period = self._choice.since is not None and bool(self._totals)
        blind = self._expired(whole_from)
        for series in self._totals.values():
            until = blind.get(series.source.name, 0.0)
            series.blind_until = until if series.since < until else 0.0
            series.epoch = self._epoch(store, series)
            if is_period:
                drop_inherited(series)
        starts = (watch.start for own in self._watches.values() for watch in own.values())
        hosts = {
            name: {host: watch.last_cut for host, watch in own.items()}
            for name, own in self._watches.items()
        }
        totals, losses = self._totals.values(), self._losses.values()
        start = min(starts) if is_period else None
        return Snapshot.of(totals, manifests.kept, losses, self._end, start, hosts=hosts)

    def _epoch(self, store: str, series: Series) -> int:
        """Pulls with the same hosts and start get one epoch, so they subtract but do not add."""
        scope = (store, sorted(self._choice.hosts), self._choice.since, series.key)
        merged = [label for label in self._choice.selector.labels if label[0] in self._without]
        return random.Random(f"{scope} {merged}").randrange(EPOCH_LIMIT)
