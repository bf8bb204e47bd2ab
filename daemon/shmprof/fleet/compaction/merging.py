"""
Makes packs: one from a day's deltas, and one from a month's packs.

Packs are written to temporary files. Memory holds the listing of one day, and sums up to a limit.
"""

import contextlib
import functools
import itertools
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO, Any, TypeVar

from shmprof.fleet import keys
from shmprof.fleet.compaction import files
from shmprof.fleet.compaction.days import Pushed
from shmprof.fleet.compaction.rows import RowWriter, read_rows
from shmprof.fleet.deltas import is_from_old_agent, open_delta
from shmprof.fleet.failures import StoreError
from shmprof.fleet.heads import Entry
from shmprof.fleet.manifests import Manifests
from shmprof.fleet.objects import Objects, read_ahead
from shmprof.fleet.packs import BLOCK, Block, Hosts, Index, Pack, Section, mark_of
from shmprof.fleet.parts import Part, Sum, encode_block, part_of_block, part_of_delta
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.source import Selector

T = TypeVar("T")

MOST_SUMMED_BYTES = 256 << 20
_COPIED_AT_A_TIME = 1 << 20


class _Sums:
    """Adds up parts by name, and hands the sums on whenever they grow too large."""

    def __init__(self, on_sum: Callable[[Part], object]) -> None:
        self._on_sum = on_sum
        self._sums: dict[str, Sum] = {}
        self._size = 0

    def absorb(self, part: Part) -> None:
        total = self._sums.setdefault(part.name, Sum(part.name))
        self._size -= total.size
        total.absorb(part)
        self._size += total.size
        if self._size > MOST_SUMMED_BYTES:
            self.flush()

    def flush(self) -> None:
        while self._sums:
            self._on_sum(self._sums.popitem()[1].to_part())
        self._size = 0


class _Draft(contextlib.ExitStack):
    """Owns the temporary files of one new pack."""

    def __init__(self, objects: Objects, pack_id: str) -> None:
        super().__init__()
        self._objects = objects
        self._id = pack_id
        self.file = self.temporary()
        self._files = {files.PACK: self.file}
        self.uses: set[str] = set()
        self.has_old_agent = False

    def temporary(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile())

    def write(self, fields: dict[str, Any]) -> Block:
        return Block(self.file.tell(), self.file.write(BLOCK.encode(fields)))

    def write_part(self, part: Part) -> Block:
        self.uses.update(one.origin.key for one in part.counted)
        return replace(self.write(encode_block(part)), name=keys.token(part.name))

    @contextlib.contextmanager
    def table(self, table: str) -> Iterator[RowWriter]:
        with RowWriter(table, self._id, file := self.temporary()) as writer:
            yield writer
        self.uses.update(map(keys.functions, writer.catalogues))
        self._files |= {} if writer.is_empty else {table: file}

    def upload(
        self, period: str, sections: list[Section], totals: list[Block], replaced: Iterable[str]
    ) -> Entry:
        uses = self.write({"keys": sorted(self.uses), "has_old_agent": self.has_old_agent})
        index = self.write(Index(sections, totals, [uses], tuple(replaced)).to_fields())
        days = tuple(sorted({section.day for section in sections}))
        entry = Entry(self._id, period, days, 0.0, self.file.tell(), index.start, ())
        return replace(files.upload(self._objects, entry, self._files), made_at=time.time())


class DayMerger:
    """Makes one day's pack. `unread` has the objects that it had to leave out."""

    def __init__(self, objects: Objects, pushed: dict[str, list[Pushed]]) -> None:
        self._objects = objects
        self._pushed = pushed
        self._manifests = Manifests(objects, lambda layout: False)
        self.merged: dict[str, list[Pushed]] = {kind: [] for kind in pushed}
        self.unread: dict[str, ShmprofError] = {}

    def merge(self, day: str, pack_id: str) -> Entry | None:
        """None if nothing could be read."""
        with _Draft(self._objects, pack_id) as draft:
            hosts, totals = self._add_deltas(draft)
            for table in keys.TABLES:
                self._add_tables(draft, table)
            cuts = [one.stamp.at for own in self.merged.values() for one in own]
            if not cuts:
                return None
            marks = {
                kind: b"".join(mark_of(one.listed.key, one.stamp) for one in own)
                for kind, own in self.merged.items()
            }
            lists = [draft.write(Hosts(hosts).to_fields()), draft.write(marks)]
            section = Section(day, min(cuts), max(cuts), 0, draft.file.tell(), totals, lists)
            return draft.upload(day, [section], [], ())

    def _by_host(
        self, kind: str, parse: Callable[[Pushed, bytes], T]
    ) -> Iterator[tuple[str, Iterator[T]]]:
        """Each host's objects in the order of their cuts. All that it yields must be used."""

        def parsed() -> Iterator[tuple[str, T]]:
            order = sorted(self._pushed[kind], key=lambda one: (one.stamp.host, one.stamp.at))
            for one, data in read_ahead(lambda one: self._objects.read(one.listed), order):
                try:
                    content = parse(one, data.result())
                except (MalformedError, StoreError) as error:
                    self.unread[one.listed.key] = error
                else:
                    self.merged[kind].append(one)
                    yield one.stamp.host, content

        for host, group in itertools.groupby(parsed(), lambda pair: pair[0]):
            yield host, (content for _, content in group)

    def _add_deltas(self, draft: _Draft) -> tuple[list[Block], list[Block]]:
        hosts: list[Block] = []
        totals: list[Block] = []
        of_day = _Sums(lambda part: totals.append(draft.write_part(part)))

        def parse(one: Pushed, data: bytes) -> Part:
            delta = open_delta(one.listed.key, data)
            draft.has_old_agent |= is_from_old_agent(delta)
            return part_of_delta(delta, Selector(), self._manifests)

        def write(host: str, part: Part) -> None:
            hosts.append(replace(draft.write_part(part), host=host))
            of_day.absorb(part)

        for host, parts in self._by_host("deltas", parse):
            of_host = _Sums(functools.partial(write, host))
            for part in parts:
                of_host.absorb(part)
            of_host.flush()
        of_day.flush()
        return hosts, totals

    def _add_tables(self, draft: _Draft, table: str) -> None:
        with draft.table(table) as writer:
            for _, own in self._by_host(
                table, lambda one, data: read_rows(table, data, one.stamp.id)
            ):
                writer.add_up(own)


def merge_month(objects: Objects, month: str, pack_id: str, packs: Sequence[Pack]) -> Entry:
    """Raises MalformedError if any of the packs is damaged."""
    manifests = Manifests(objects, lambda layout: False)
    sections: list[Section] = []
    totals: list[Block] = []
    with _Draft(objects, pack_id) as draft:
        sums = _Sums(lambda part: totals.append(draft.write_part(part)))
        for pack in packs:
            uses = pack.uses()
            draft.uses |= uses.keys
            draft.has_old_agent |= uses.has_old_agent
            with _downloaded(objects, pack.entry, files.PACK) as file:
                for section in pack.index.sections:
                    sections.append(replace(section, start=draft.file.tell()))
                    _copy(file, section, draft.file)
                    for block in section.totals:
                        file.seek(section.start + block.start)
                        fields = BLOCK.decode(file.read(block.size))
                        sums.absorb(part_of_block(fields, Selector(), manifests))
        sums.flush()
        for table in keys.TABLES:
            with draft.table(table) as writer:
                for entry in (pack.entry for pack in packs if table in pack.entry.tables):
                    with _downloaded(objects, entry, table) as file:
                        if file.tell():
                            writer.copy(file)
        replaced = (one for pack in packs for one in (pack.entry.id, *pack.index.replaced))
        return draft.upload(month, sections, totals, replaced)


@contextlib.contextmanager
def _downloaded(objects: Objects, entry: Entry, name: str) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        file.writelines(files.chunks(objects, entry, name))
        yield file


def _copy(source: IO[bytes], section: Section, target: IO[bytes]) -> None:
    source.seek(section.start)
    for done in range(0, section.size, _COPIED_AT_A_TIME):
        target.write(source.read(min(_COPIED_AT_A_TIME, section.size - done)))
