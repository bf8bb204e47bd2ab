"""Finds what hosts have pushed on a day, and which packs have it already."""

from collections.abc import Iterator
from typing import NamedTuple

from shmprof.fleet import keys
from shmprof.fleet.heads import Head
from shmprof.fleet.objects import Listed, Objects
from shmprof.fleet.packs import RESTORE, Pack, Replaced
from shmprof.protocol.errors import MalformedError

KINDS = ("deltas", *keys.TABLES)


class Pushed(NamedTuple):
    listed: Listed
    stamp: keys.Stamp

    @property
    def size(self) -> int:
        return self.listed.size


def prefix_of(kind: str, day: str) -> str:
    return f"{keys.DELTAS}/{day}" if kind == "deltas" else keys.partition(kind, day)


def days_in(objects: Objects) -> list[str]:
    names = (name for kind in KINDS for name in objects.folders(f"{keys.ROOT}/{kind}"))
    return sorted(set(filter(keys.is_day, (name.removeprefix("day=") for name in names))))


def open_packs(objects: Objects, head: Head, day: str | None = None) -> list[Pack]:
    """Those that have the day, or all."""
    packs = []
    for entry in head.packs:
        try:
            packs += [Pack(objects, entry)] if day is None or day in entry.days else []
        except MalformedError as error:
            cause = f"cannot read {objects.place}/{entry.key}: {error.cause}"
            raise MalformedError(cause, error.remedy or RESTORE) from None
    return packs


def unpacked(objects: Objects, replaced: Replaced, kind: str, day: str) -> Iterator[Pushed]:
    for listed in objects.under(prefix_of(kind, day)):
        stamp = keys.Stamp.of_key(listed.key)
        if stamp and not replaced.holder(kind, listed.key, stamp):
            yield Pushed(listed, stamp)
