"""
A pack holds the deltas of a day or a month, added up, in blocks that are read one by one.

Each day is a section, with a block for each host and name, and their total for each name. A month's
pack has its days' sections unchanged, and their totals. A reader takes the largest sums that fit
its selection. A sum that outgrows the writer's memory is written as several blocks.

Each block is a frame (see profile/frame.py) with the magic SHMPROFB and version 1. Besides the
sums, a pack has the ids of the deltas that are in them.
"""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from shmprof.fleet import keys
from shmprof.fleet.choice import Choice
from shmprof.fleet.heads import Entry
from shmprof.fleet.objects import Objects
from shmprof.profile.frame import Frame
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.record import Record

BLOCK = Frame(b"SHMPROFB", 1, "block of a pack")
RESTORE = "Restore it from a backup or from an earlier version of the object."

_ID_SIZE, _MARK_SIZE = 16, 20


@dataclass(frozen=True)
class Block(Record):
    """`name` and `host` are as in keys. A total has no host, and a list has neither."""

    start: int
    size: int
    name: str = ""
    host: str = ""


@dataclass(frozen=True)
class Section(Record):
    """
    One day. Its blocks' starts count from its own. `first` and `last` are its cuts' times in
    milliseconds. `lists` has two blocks: the hosts' blocks, and the objects that it replaces.
    """

    day: str
    first: int
    last: int
    start: int
    size: int
    totals: list[Block]
    lists: list[Block]


@dataclass(frozen=True)
class Index(Record):
    """
    `replaced` has the ids of all the packs that went into this one. `uses` has one block, with the
    shared objects that the pack or its tables refer to. A day's pack has no `totals` of its own.
    """

    sections: list[Section]
    totals: list[Block]
    uses: list[Block]
    replaced: tuple[str, ...]


@dataclass(frozen=True)
class Hosts(Record):
    blocks: list[Block]


class Uses(NamedTuple):
    """Keys of shared objects, and whether a host would miss one that is dropped without a word."""

    keys: set[str]
    has_old_agent: bool


class Range(NamedTuple):
    key: str
    start: int
    size: int


def mark_of(key: str, stamp: keys.Stamp) -> bytes:
    """Stands for one object of a delta. They arrive one by one, so a pack may have only some."""
    return bytes.fromhex(stamp.id) + zlib.crc32(key.encode()).to_bytes(4)


def id_in(mark: bytes) -> str:
    return mark[:_ID_SIZE].hex()


def read_block(objects: Objects, where: Range) -> Fields:
    if (data := objects.get_range(*where)) is None:
        raise MalformedError("it is missing", RESTORE)
    return BLOCK.decode(data)


def decode_index(fields: Fields, entry: Entry) -> Index:
    index = Index.from_fields(fields)
    days = {section.day for section in index.sections}
    shapes = {len(section.lists) for section in index.sections}
    if (days, shapes, len(index.uses)) != (set(entry.days), {2}, 1):
        raise MalformedError("its index does not match its head", RESTORE)
    return index


class Pack:
    """Reads a pack's lists. Raises MalformedError, or what `Objects` does."""

    def __init__(self, objects: Objects, entry: Entry) -> None:
        self._objects = objects
        self.entry = entry
        self.index = decode_index(
            self._read(0, Block(entry.index_at, entry.size - entry.index_at)), entry
        )

    def _range(self, base: int, block: Block) -> Range:
        if not block.size or base + block.start + block.size > self.entry.size:
            raise MalformedError("a block lies outside it", RESTORE)
        return Range(self.entry.key, base + block.start, block.size)

    def _read(self, base: int, block: Block) -> Fields:
        return read_block(self._objects, self._range(base, block))

    def marks(self, sections: Iterable[Section], kind: str) -> Iterator[bytes]:
        """Those of the `deltas`, or of one of the tables, that these sections replace."""
        for section in sections:
            joined = self._read(section.start, section.lists[1]).get(kind, bytes)
            yield from (joined[at : at + _MARK_SIZE] for at in range(0, len(joined), _MARK_SIZE))

    def uses(self) -> Uses:
        fields = self._read(0, self.index.uses[0])
        return Uses(set(fields.list_of("keys", str)), fields.get("has_old_agent", bool))

    def chosen(self, choice: Choice) -> Iterator[Range]:
        """The blocks that add up to a choice, which must not begin or end inside a section."""
        sections = [one for one in self.index.sections if choice.has_time(one.first)]
        if self.index.totals and sections == self.index.sections and not choice.hosts:
            groups: Iterable[tuple[int, list[Block]]] = [(0, self.index.totals)]
        else:
            groups = ((one.start, self._blocks(one, choice)) for one in sections)
        name = choice.selector.name and keys.token(choice.selector.name)
        for base, blocks in groups:
            yield from (self._range(base, one) for one in blocks if name in (None, one.name))

    def _blocks(self, section: Section, choice: Choice) -> list[Block]:
        if not choice.hosts:
            return section.totals
        blocks = Hosts.from_fields(self._read(section.start, section.lists[0])).blocks
        return [block for block in blocks if choice.has_host(block.host)]


class Replaced:
    """Tells which pack has an object that a host pushed on one day. It reads lists as needed."""

    def __init__(self, packs: Iterable[Pack], day: str) -> None:
        self._packs = [pack for pack in packs if day in pack.entry.days]
        self._day = day
        self._holders: dict[str, dict[bytes, Pack]] = {}

    def holder(self, kind: str, key: str, stamp: keys.Stamp) -> Pack | None:
        if kind not in self._holders:
            self._holders[kind] = {
                mark: pack
                for pack in self._packs
                for mark in pack.marks((s for s in pack.index.sections if s.day == self._day), kind)
            }
        return self._holders[kind].get(mark_of(key, stamp)) if self._packs else None
