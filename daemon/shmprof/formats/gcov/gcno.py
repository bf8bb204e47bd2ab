"""The .gcno file, in which the compiler notes each function's name and flow graph."""

import functools
import os
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shmprof.formats.gcov.kernels import Table, read_graphs
from shmprof.formats.gcov.kinds import Dialect
from shmprof.profile.arrays import starts_of
from shmprof.profile.kernels import gather_ranges
from shmprof.protocol.errors import MalformedError

MAGIC = b"oncg"
ENTRY, EXIT = 0, 1
# An arc on the spanning tree has no counter. A fake one stands for a call that does not return.
ON_TREE, FAKE = 1, 2

_HEADER = struct.Struct("<4sII")
_WORD, _IDENTITY = 4, 12


class Function(NamedTuple):
    name: str
    source: str


@dataclass(frozen=True)
class Graphs:
    """
    `table` has a row for each function, and `arcs` are in the order of the counters. Most of a file
    is lines, so of its bytes only the functions' `records` are kept. Their sources are named
    from the `directory` where the compiler ran.
    """

    path: str
    version: int
    stamp: int
    directory: str
    table: Table
    arcs: Table
    records: bytes

    @functools.cached_property
    def functions(self) -> list[Function]:
        functions, unit = [], Dialect.of(self.version).unit
        for start in starts_of(self.table["record_size"]).tolist():
            name, after = _text(self.records, start + _IDENTITY, unit)
            functions.append(Function(name, _text(self.records, after + _WORD, unit)[0]))
        return functions


def read_gcno(path: str) -> Graphs:
    """`top` asks for the same files again and again."""
    status = os.stat(path)
    return _read(path, (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns))


@functools.lru_cache(maxsize=4096)
def _read(path: str, version: object) -> Graphs:
    with open(path, "rb", buffering=0) as file:
        if os.pread(file.fileno(), len(MAGIC), 0) != MAGIC:
            raise MalformedError("it is not a .gcno file")
        return decode_gcno(path, file.read())


def _text(data: bytes, at: int, unit: int) -> tuple[str, int]:
    """It ends at a zero, or else with its length."""
    start = at + _WORD
    end = start + int.from_bytes(data[at:start], "little") * unit
    zero = data.find(0, start, end)
    return os.fsdecode(data[start : end if zero < 0 else zero]), end


def decode_gcno(path: str, data: bytes) -> Graphs:
    damaged = MalformedError("it is cut short or damaged")
    if len(data) < _HEADER.size:
        raise damaged
    _, version, stamp = _HEADER.unpack_from(data)
    _, unit, has_checksum = Dialect.of(version)
    directory, after = _text(data, _HEADER.size + _WORD * has_checksum, unit)
    if (found := read_graphs(data, after + _WORD, unit)) is None:
        raise damaged
    table, arcs = found
    records = gather_ranges(np.frombuffer(data, np.uint8), table["record"], table["record_size"])
    return Graphs(path, version, stamp, directory, table, arcs, records.tobytes())
