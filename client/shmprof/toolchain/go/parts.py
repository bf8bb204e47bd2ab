"""
A package's part of the map. It travels to the link as a string in the package's archive, so Go's
build cache keeps the two together. Nothing refers to the string, and the link drops it.
"""

import base64
import mmap
import os
import re
import zlib
from typing import NamedTuple

import msgpack

from shmprof.protocol.fields import pack
from shmprof.protocol.packed_map import SourceFile
from shmprof.toolchain.go.metadata import Block

# The function by which the client finds a package's counters.
ACCESSOR = "_shmprof_counters"

_START = "shmprof part 5b0e7c1d94a3f862:"
_PART = re.compile(re.escape(_START.encode()) + rb"([A-Za-z0-9+/=]+);")


class MappedFunction(NamedTuple):
    """
    `label` is its file as a text profile names it, and `file` its position among the part's files.
    `lines` has those with code, for each block. It has neither if its lines are not its file's.
    """

    symbol: str
    label: bytes
    file: int | None
    line: int
    blocks: list[Block]
    lines: list[list[int]]


class Part(NamedTuple):
    """`padding` is the unused bytes on either side of the package's counters."""

    package: str
    padding: int
    files: list[SourceFile]
    functions: list[MappedFunction]

    def to_text(self) -> str:
        files = [[os.fsencode(path), os.fsencode(name), *rest] for path, name, *rest in self.files]
        packed = pack([self.package, self.padding, files, self.functions])
        return f"{_START}{base64.b64encode(zlib.compress(packed, 1)).decode()};"


def find_part(archive: mmap.mmap) -> Part | None:
    at = archive.find(_START.encode())
    while at >= 0 and not _PART.match(archive, at):  # a symbol's name has the string's start
        at = archive.find(_START.encode(), at + 1)
    if at < 0 or not (found := _PART.match(archive, at)):
        return None
    packed = zlib.decompress(base64.b64decode(found[1]))
    package, padding, rows, functions = msgpack.unpackb(packed)
    files = [SourceFile(os.fsdecode(path), os.fsdecode(name), *rest) for path, name, *rest in rows]
    return Part(package, padding, files, [MappedFunction(*one) for one in functions])
