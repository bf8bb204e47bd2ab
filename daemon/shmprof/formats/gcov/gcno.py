"""The .gcno file, in which the compiler notes each function's name and flow graph."""

import functools
import os
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shmprof.formats.gcov.kinds import FUNCTION_TAG, Dialect
from shmprof.profile.arrays import Indices, spread, words_at_any_byte
from shmprof.protocol.errors import MalformedError

MAGIC = b"oncg"
ENTRY, EXIT = 0, 1
# An arc on the spanning tree has no counter. A fake one stands for a call that does not return.
ON_TREE, FAKE = 1, 2

_BLOCKS_TAG, _ARCS_TAG = 0x01410000, 0x01430000
_HEADER, _RECORD, _WORD = struct.Struct("<4sII"), struct.Struct("<II"), struct.Struct("<I")


class Function(NamedTuple):
    ident: int
    line_checksum: int
    graph_checksum: int
    name: str
    source: str


@dataclass(frozen=True)
class Graphs:
    """`blocks` is by function. The other arrays are by arc, in the order of the counters."""

    path: str
    data: bytes
    version: int
    stamp: int
    functions: list[Function]
    blocks: Indices
    owners: Indices
    sources: Indices
    targets: Indices
    flags: Indices


def read_gcno(path: str) -> Graphs:
    """`top` asks for the same files again and again."""
    status = os.stat(path)
    return _read(path, (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns))


@functools.lru_cache(maxsize=4096)
def _read(path: str, version: object) -> Graphs:
    with open(path, "rb") as file:
        data = file.read(len(MAGIC))
        if data != MAGIC:
            raise MalformedError("it is not a .gcno file")
        data += file.read()
    try:
        return _decode(path, data)
    except (struct.error, IndexError):
        raise MalformedError("it is cut short or damaged") from None


def _text(data: bytes, at: int, unit: int) -> tuple[str, int]:
    end = at + _WORD.size + _WORD.unpack_from(data, at)[0] * unit
    return os.fsdecode(data[at + _WORD.size : end].rstrip(b"\0")), end


def _decode(path: str, data: bytes) -> Graphs:
    _, version, stamp = _HEADER.unpack_from(data)
    _, unit, has_checksum = Dialect.of(version)
    at = _text(data, _HEADER.size + _WORD.size * has_checksum, unit)[1] + _WORD.size
    functions: list[Function] = []
    blocks: list[int] = []
    records: list[int] = []
    end, unpack = len(data), _RECORD.unpack_from
    while at < end:
        tag, length = unpack(data, at)
        at += 8
        if tag == _ARCS_TAG:
            records += (len(functions) - 1, at, length)
        elif tag == FUNCTION_TAG:
            name, after = _text(data, at + 12, unit)
            source = _text(data, after + _WORD.size, unit)[0]
            functions.append(Function._make((*struct.unpack_from("<3I", data, at), name, source)))
            blocks.append(EXIT + 1)
        elif tag == _BLOCKS_TAG:
            blocks[-1] = _WORD.unpack_from(data, at)[0]
        at += length * unit
    if at > end or sum(blocks) > end or min(blocks, default=2) <= EXIT:
        raise IndexError

    # A record has its block, and then a target and flags for each arc.
    owners, starts, lengths = np.array(records, np.int64).reshape(-1, 3).T
    numbers = lengths * unit // 8
    owners, starts = np.repeat(owners, numbers), starts[numbers > 0]
    numbers, words = numbers[numbers > 0], words_at_any_byte(data)
    sources = np.repeat(words[starts].astype(np.uint32), numbers).astype(np.int64)
    arcs = words[spread(starts + _WORD.size, numbers, 8)].view(np.uint32).astype(np.int64)
    targets, flags, sizes = arcs[::2], arcs[1::2], np.array(blocks, np.int64)
    if (owners < 0).any() or (np.maximum(sources, targets) >= sizes[owners]).any():
        raise IndexError
    return Graphs(path, data, version, stamp, functions, sizes, owners, sources, targets, flags)
