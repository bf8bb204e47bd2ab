"""
A month's head says which packs count. It is the one thing that a compaction commits.

Heads are numbered, and each is created only if its number is free. So of two compactions that start
from the same head one succeeds, and the other starts again from the new one. A pack's id has the
number of the head that it was made for, so a pack that is not in that head never counts.

No two packs of a head have the same delta. A month's total is its packs, and each delta that none
of them has, so a delta that is uploaded again counts once.

Before anything is deleted that a pack has replaced, a new head says so in `swept`. A reader that
began with an earlier head than that pack's may have missed something, and starts again.

A head is a frame (see profile/frame.py) with the magic SHMPROFH and version 1, and the fields of
Head.
"""

import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from shmprof.fleet import keys
from shmprof.fleet.failures import StoreError
from shmprof.fleet.objects import Objects, in_parallel
from shmprof.profile.frame import Frame
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.record import Record

_FRAME = Frame(b"SHMPROFH", 1, "head")
_HEAD = re.compile(r".*/(\d{8})\.head")
_PACK_ID = re.compile(r"pack-(\d{8})-[0-9a-f]{16}")
_PACKS_FILE = re.compile(
    rf".*/(?:[\d-]+_({_PACK_ID.pattern})\.pack|"
    rf"({_PACK_ID.pattern})_(?:all_rows|ledger)\.parquet)"
)


@dataclass(frozen=True)
class Entry(Record):
    """
    A pack, for a `period` that is a day or a month. Its index lies from `index_at` to its end.
    `digests` has the SHA-256 of the `pack`, and of each table that it has.
    """

    id: str
    period: str
    days: tuple[str, ...]
    made_at: float
    size: int
    index_at: int
    digests: tuple[tuple[str, str], ...]

    @property
    def key(self) -> str:
        return f"{keys.PACKS}/{keys.month_of(self.period)}/{self.period}_{self.id}.pack"

    @property
    def tables(self) -> list[str]:
        return [name for name, _ in self.digests if name in keys.TABLES]

    def partition(self, table: str) -> str:
        """A month goes by its last day, so that it expires after all the others."""
        return keys.partition(table, keys.last_day_of(self.period))

    def rows(self, table: str) -> str:
        return f"{self.partition(table)}/{self.id}_all_rows.parquet"

    def ledger(self, table: str) -> str:
        return f"{self.partition(table)}/{self.id}_ledger.parquet"


@dataclass(frozen=True)
class Head(Record):
    """A month that has never been compacted has the number 0."""

    month: str
    number: int = 0
    swept: int = 0
    packs: list[Entry] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{keys.PACKS}/{self.month}/{self.number:08}.head"

    @property
    def days(self) -> set[str]:
        return {day for entry in self.packs for day in entry.days}

    def new_pack_id(self) -> str:
        return f"pack-{self.number + 1:08}-{secrets.token_hex(8)}"


def number_of(pack_id: str) -> int:
    """That of the head which the pack was made for."""
    return int(pack_id.split("-")[1])


def pack_id_in(key: str) -> str | None:
    """If the key is that of a pack, or of its rows or ledger."""
    found = _PACKS_FILE.fullmatch(key)
    return found and (found[1] or found[3])


def head_number_in(key: str) -> int:
    return int(found[1]) if (found := _HEAD.fullmatch(key)) else 0


def months_in(objects: Objects) -> list[str]:
    return [name for name in objects.folders(keys.PACKS) if keys.is_day(f"{name}-01")]


def decode_head(data: bytes, key: str) -> Head:
    head = Head.from_fields(_FRAME.decode(data))
    if head.key != key:
        raise MalformedError(f"it is a copy of {head.key}")
    for entry in head.packs:
        days = [*entry.days, entry.period + "-01" * (entry.period == head.month)]
        if not all(keys.is_day(day) and keys.month_of(day) == head.month for day in days):
            raise MalformedError("it has a pack of another month")
        if not _PACK_ID.fullmatch(entry.id) or entry.index_at >= entry.size:
            raise MalformedError("it has a pack with no proper id or index")
    return head


def read_head(objects: Objects, month: str) -> Head:
    """The newest, without the packs that have expired. Nothing of the month is known without it."""
    present = {listed.key for listed in objects.under(f"{keys.PACKS}/{month}")}
    head = Head(month, max(map(head_number_in, present), default=0))
    if not head.number:
        return head
    try:
        if (data := objects.get(head.key)) is None:
            raise MalformedError("it has been deleted since it was listed", "Try again.")
        head = decode_head(data, head.key)
    except MalformedError as error:
        remedy = error.remedy or "Restore it, or select other months with --since or --until."
        raise StoreError(f"cannot read {objects.place}/{head.key}: {error.cause}", remedy) from None

    def has_expired(entry: Entry) -> bool:
        is_missing = entry.key not in present and objects.size(entry.key) is None
        return is_missing and not noticed_days(objects, entry.days)

    return replace(head, packs=[entry for entry in head.packs if not has_expired(entry)])


def noticed_days(objects: Objects, days: Iterable[str]) -> list[str]:
    """The days that say they are compacted. That is written after the head, and expires with it."""

    def has_notice(day: str) -> bool:
        folder = f"{keys.DELTAS}/{day}"
        notices = (f"{folder}/{name}/{keys.DELTAS_NOTICE}" for name in objects.folders(folder))
        return any(objects.size(key) is not None for key in notices)

    days = list(days)
    return [day for day, has in zip(days, in_parallel(has_notice, days), strict=True) if has]


def commit(objects: Objects, head: Head) -> bool:
    """Write the head after this one. If not, or if that is unknown, read the newest and go on."""
    following = replace(head, number=head.number + 1)
    return objects.put_if_absent(following.key, _FRAME.encode(following.to_fields()))
