"""
A part is what some deltas of one name add up to. A delta is a part, and so is a block of a pack.

A part keeps all that `pull` takes from its deltas, so that the result is the same either way.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shmprof.fleet.manifests import Manifests, Origin, filling_fields
from shmprof.profile.encoding import decode_series, encode_series
from shmprof.profile.series import Series, SeriesKey
from shmprof.profile.stamps import stamp_all, stamp_at
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields, checked
from shmprof.protocol.losses import Loss, combine_losses
from shmprof.protocol.source import Selector, Source

_BYTES_OF_A_WATCH = 200


class Watch(NamedTuple):
    """The times of some deltas of one host."""

    first_start: float  # when the delta before the first was cut, or 0.0 if there was none
    attached: float  # when the first process attached
    start: float  # from when they have what ran
    last_cut: float


class Watches(dict[str, Watch]):
    """By host."""

    def add(self, others: "Watches") -> None:
        for host, other in others.items():
            if (own := self.setdefault(host, other)) != other:
                self[host] = Watch(
                    min(own.first_start, other.first_start),
                    min(own.attached, other.attached),
                    min(own.start, other.start),
                    max(own.last_cut, other.last_cut),
                )


class Losses(dict[tuple[Source, str], Loss]):
    def add(self, losses: Iterable[Loss]) -> None:
        for loss in losses:
            key = (loss.source, loss.kind)
            (self[key],) = combine_losses(filter(None, [self.get(key), loss]))


class Counted(NamedTuple):
    """The series has stamps. Several may share their watches."""

    series: Series
    origin: Origin
    watches: Watches


@dataclass(frozen=True)
class Part:
    name: str
    taken_at: float
    counted: list[Counted]
    losses: list[Loss]


def _chosen(
    fields: Fields, selector: Selector, manifests: Manifests
) -> tuple[list[tuple[Fields, Series, Origin]], list[Loss]]:
    def is_wanted(item: Fields) -> bool:
        return selector.matches_source(Source.from_fields(item))

    items = list(filter(is_wanted, fields.records("series")))
    origins = [Origin.of(item, fields) for item in items]
    manifests.learn(origins)
    chosen = []
    for item, origin in zip(items, origins, strict=True):
        if selector.matches_build(layout := manifests.layout(origin)):
            chosen.append((item, decode_series(item, {origin.build: layout}.__getitem__), origin))
    return chosen, list(map(Loss.from_fields, filter(is_wanted, fields.records("losses"))))


def part_of_delta(delta: Fields, selector: Selector, manifests: Manifests) -> Part:
    chosen, losses = _chosen(delta, selector, manifests)
    started_at, taken_at = delta.optional("started_at", float), delta.get("taken_at", float)
    host, counted = delta.get("host", str), []
    for _, series, origin in chosen:
        series.stamps = stamp_all(series.layout, series.segments, stamp_at(taken_at))
        first_start = min(taken_at, started_at or 0.0)
        watch = Watch(first_start, series.since, started_at or series.since, taken_at)
        counted.append(Counted(series, origin, Watches({host: watch})))
    return Part(delta.get("name", str), taken_at, counted, losses)


def part_of_block(block: Fields, selector: Selector, manifests: Manifests) -> Part:
    chosen, losses = _chosen(block, selector, manifests)
    listed, counted = [_decode_watches(one) for one in block.records("watches")], []
    for item, series, origin in chosen:
        if (number := item.get("watches", int)) >= len(listed):
            raise MalformedError("a series refers to hosts that its block does not list")
        counted.append(Counted(series, origin, listed[number]))
    return Part(block.get("name", str), block.get("taken_at", float), counted, losses)


def _decode_watches(fields: Fields) -> Watches:
    watches = Watches()
    for host in fields.values:
        if len(times := fields.list_of(checked(host, str, "a host"), float)) != len(Watch._fields):
            raise MalformedError("a host does not have four times")
        watches[host] = Watch(*times)
    return watches


@dataclass
class Sum:
    """Parts of one name being added up. `size` is about the bytes of memory that it holds."""

    name: str
    taken_at: float = 0.0
    size: int = 0
    _counted: dict[SeriesKey, Counted] = field(default_factory=dict)
    _losses: Losses = field(default_factory=Losses)

    def absorb(self, part: Part) -> None:
        """The caller must not use the part's series again."""
        for series, origin, watches in part.counted:
            if total := self._counted.get(series.key):
                total.series.add(series)
            else:
                total = self._counted[series.key] = Counted(series, origin, Watches())
                self.size += 2 * sum(words.nbytes for words in series.segments.values())
            known = len(total.watches)
            total.watches.add(watches)
            self.size += _BYTES_OF_A_WATCH * (len(total.watches) - known)
        self._losses.add(part.losses)
        self.taken_at = max(self.taken_at, part.taken_at)

    def to_part(self) -> Part:
        counted, losses = self._counted.values(), self._losses.values()
        return Part(self.name, self.taken_at, list(counted), list(losses))


def encode_block(part: Part) -> dict[str, Any]:
    folders: dict[bytes, int] = {}
    numbers: dict[tuple[tuple[str, Watch], ...], int] = {}
    items = [
        encode_series(series)
        | filling_fields(origin.filling, folders)
        | {"watches": numbers.setdefault(tuple(watches.items()), len(numbers))}
        for series, origin, watches in part.counted
    ]
    return {
        "name": part.name,
        "taken_at": part.taken_at,
        "series": items,
        "folders": list(folders),
        "watches": list(map(dict, numbers)),
        "losses": [loss.to_fields() for loss in part.losses],
    }
