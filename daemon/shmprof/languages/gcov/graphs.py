"""
The flow graphs of one object file, from its record in a build's map.

The map's part `code` has one field, `objects`, with such a record for each .gcno file that the link
found. A record is a msgpack map:

    name             the file's base name
    version, stamp   those two words of its header
    inlines          optional: true if the binary's .GCC.command.line shows coverage with
                     optimisation and early inlining
    place            only for clang's gcov counters: the path of the .gcno file
    files            the row of each source file, in the order in which `graphs` numbers them
    identities       for each function, its ident and its two checksums, in 4 bytes each
    names            for each function, its name and a zero byte
    graphs           numbers, as protocol/include/shmprof_map.h defines them
"""

import functools
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shmprof.elf.gcc_binary import Dialect
from shmprof.mapping.kernels import read_map
from shmprof.profile.arrays import Indices
from shmprof.profile.kernels import call
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.packed_map import SourceFile

Table = NDArray[np.void]

# The structures and numbers of daemon/c/graphs.h. An arc on the spanning tree has no counter. A
# fake one stands for a call that does not return.
ENTRY, EXIT = 0, 1
ON_TREE, FAKE = 1, 2
_SIZES = ("blocks", "arcs", "counters", "places")
_GRAPH = np.dtype(
    [(name, "<u4") for name in (*_SIZES, "is_artificial", "file", "first_line", "last_line")]
)
_ARC = np.dtype([(name, "<u4") for name in ("owner", "source", "target", "flags")])
_IDENTITY = np.dtype("S12")  # GCC's number for a function, and its two checksums


class Graphs:
    """
    `table` and `identities` have a row for each function, and `arcs` are in the order of the
    counters. The table refers to `files`, which are the object's own among those of its map. `path`
    is that of the .gcno file, if the graphs come from one. For clang, `place` is where that file
    was when it was read. They do not change.
    """

    def __init__(self, record: Fields, files: Sequence[SourceFile], path: str = "") -> None:
        self.path, self.name = path, os.fsdecode(record.get("name", bytes))
        self.version, self.stamp = record.get("version", int), record.get("stamp", int)
        self.place = os.fsdecode(record.optional("place", bytes) or b"")
        self.may_inline = bool(record.optional("inlines", bool))
        self.is_clangs = Dialect.of(self.version).is_clangs
        identities, self._names = record.get("identities", bytes), record.get("names", bytes)
        self._data, numbers = record.get("graphs", bytes), record.list_of("files", int)
        count = self._names.count(0)
        if len(identities) != count * _IDENTITY.itemsize or max(numbers, default=-1) >= len(files):
            raise MalformedError("its map is damaged")
        self.identities = np.frombuffer(identities, _IDENTITY)
        own: dict[SourceFile, int] = {}
        self._numbers = np.array([own.setdefault(files[at], len(own)) for at in numbers], np.uint32)
        self.files = list(own)
        self.table, arcs, _ = self._decode()
        self.arcs = arcs[: self.table["arcs"].sum()].copy()
        if self.table["blocks"].sum() > len(self._data):
            raise MalformedError("its map is damaged")

    def _decode(self) -> tuple[Table, Table, NDArray[np.uint32]]:
        size, table = len(self._data), np.empty(len(self.identities), _GRAPH)
        arcs, places = np.empty(size // 2 + 1, _ARC), np.empty((size + 1, 4), np.uint32)
        inputs = (self._data, size, self._numbers, len(self._numbers), int(self.is_clangs))
        read_map("read_graphs", table, len(table), arcs, places, *inputs)
        return table, arcs, places

    def places(self) -> NDArray[np.uint32]:
        """The lines of the blocks. They are most of a map, so they are not kept."""
        return self._decode()[2]

    @functools.cached_property
    def names(self) -> list[str]:
        return os.fsdecode(self._names).split("\0")[:-1]

    def symbols(self) -> list[str]:
        return self.names

    @property
    def identity(self) -> tuple[object, ...]:
        """With -frandom-seed stamps are equal, and so can be the graphs of different sources."""
        return self.name, self.stamp, hash((self._data, self._names, *(f.path for f in self.files)))

    def solve(self, counts: Indices) -> None:
        """Fill in the counts of the arcs on the tree."""
        assert counts.nbytes == 8 * len(self.arcs) and counts.flags.writeable
        blocks = np.empty((self.table["blocks"].max(initial=0), 3), np.uint64)
        call("solve_graphs", counts, self.table, len(self.table), self.arcs, blocks)

    def calls(self, counts: Indices) -> Indices:
        """Those of each function, from the count of every arc."""
        calls, entering = np.zeros(len(self.table), np.int64), self.arcs["source"] == ENTRY
        np.add.at(calls, self.arcs["owner"][entering], counts[entering])
        return calls
