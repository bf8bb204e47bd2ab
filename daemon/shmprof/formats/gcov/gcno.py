"""The .gcno file, in which the compiler notes each function's name and flow graph."""

import functools
import os
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shmprof.formats.gcov.kinds import FUNCTION_TAG, Dialect
from shmprof.profile import kernels
from shmprof.profile.arrays import Indices, spread, words_at_any_byte
from shmprof.protocol.errors import MalformedError

MAGIC = b"oncg"
ENTRY, EXIT = 0, 1
# An arc on the spanning tree has no counter. A fake one stands for a call that does not return.
ON_TREE, FAKE = 1, 2

_BLOCKS_TAG, _ARCS_TAG = 0x01410000, 0x01430000
_HEADER, _IDENTITY, _WORD = struct.Struct("<4sII"), struct.Struct("<3I"), struct.Struct("<I")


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


def _function(data: bytes, at: int, unit: int) -> Function:
    name, after = _text(data, at + _IDENTITY.size, unit)
    source = _text(data, after + _WORD.size, unit)[0]
    return Function._make((*_IDENTITY.unpack_from(data, at), name, source))


def _decode(path: str, data: bytes) -> Graphs:
    _, version, stamp = _HEADER.unpack_from(data)
    _, unit, has_checksum = Dialect.of(version)
    at = _text(data, _HEADER.size + _WORD.size * has_checksum, unit)[1] + _WORD.size
    bodies, words = kernels.find_records(data, at, unit), words_at_any_byte(data + bytes(8))
    if bodies is None:
        raise IndexError
    tags, lengths = words[bodies - 8].view(np.uint32).reshape(-1, 2).T
    owner_of = np.cumsum(tags == FUNCTION_TAG) - 1
    functions = [_function(data, at, unit) for at in bodies[tags == FUNCTION_TAG].tolist()]
    blocks = np.full(len(functions), EXIT + 1)
    blocks[owner_of[tags == _BLOCKS_TAG]] = words[bodies[tags == _BLOCKS_TAG]].astype(np.uint32)
    if blocks.sum() > len(data) or blocks.min(initial=EXIT + 1) <= EXIT:
        raise IndexError

    # A record has its block, and then a target and flags for each arc.
    starts, numbers = (
        bodies[tags == _ARCS_TAG],
        lengths[tags == _ARCS_TAG].astype(np.int64) * unit // 8,
    )
    owners = np.repeat(owner_of[tags == _ARCS_TAG], numbers)
    sources = np.repeat(words[starts].astype(np.uint32), numbers).astype(np.int64)
    arcs = words[spread(starts + _WORD.size, numbers, 8)].view(np.uint32).astype(np.int64)
    targets, flags = arcs[::2], arcs[1::2]
    if (owners < 0).any() or (np.maximum(sources, targets) >= blocks[owners]).any():
        raise IndexError
    return Graphs(path, data, version, stamp, functions, blocks, owners, sources, targets, flags)
