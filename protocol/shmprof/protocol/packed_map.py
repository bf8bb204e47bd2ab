"""
A build's map says what its counters mean. It lies in the binary and in the manifest.

It is a msgpack map of `version`, which is 1, and two parts, `files` and `code`. Each part is a
msgpack map, compressed with zlib. A reader refuses a part that grows beyond 1 GiB, or beyond 32 MiB
plus 64 times its size.

`code` is the language's own, and docs/protocol.md says where each is defined. The part `files` has
one field, `files`, with a row for each source file. `code` refers to the rows by their positions,
from 0. Two rows can have the same path, and a reader ignores columns beyond these:

    path     bytes: the path that the compiler recorded, with `.` and `..` resolved
    name     bytes: its path from the top of its git checkout, or else from the directory that all
             such files share. It is empty for a toolchain's or a package manager's file.
    digest   git's SHA-1 blob id of its text, or empty if the text is not known
    lines    their number, or 0
    edited   true if the text is not known because the file changed between the compilation and
             the link

In a binary, the section `.shmprof.map` has LLVM's map and then GCC's, in a read-only segment after
all others. That segment takes the program header of an empty note, `.spare.shmprof.map`, which the
link includes for the purpose. The record in the section `shmprof_linked` has each map's place and
size, and 16 bytes of its SHA-256: see client/c/core/linked.h. Those bytes stand for the map in a
claim's key, so a process reads its map only to write a manifest.
"""

import os
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from shmprof.protocol.errors import MalformedError, VersionError
from shmprof.protocol.fields import Fields, checked, pack

MAP_VERSION = 1
MAX_MAP_SIZE = 1 << 30

# Real maps shrink to between a third and a twentieth.
_ALWAYS_ALLOWED, _MOST_GROWTH = 32 << 20, 64


class SourceFile(NamedTuple):
    """
    A source file as it was compiled. `path` is the one that the compiler recorded, and `name` is
    its path within its project. `digest` is git's id of its text, or the text's SHA-256, or empty
    if the text is not known. `is_edited` says that it is not known because the file was written to
    between the compilation and the link. `lines` is 0 if their number is not known.
    """

    path: str
    name: str = ""
    digest: bytes = b""
    lines: int = 0
    is_edited: bool = False


def encode_map(files: Sequence[SourceFile], code: dict[str, Any]) -> bytes:
    """`code` is the language's own part, which refers to the files by their positions."""
    rows = [[os.fsencode(path), os.fsencode(name), *rest] for path, name, *rest in files]
    parts = {"files": pack({"files": rows}), "code": pack(code)}
    return pack({"version": MAP_VERSION} | {key: _deflate(data) for key, data in parts.items()})


def _deflate(data: bytes) -> bytes:
    """Above a few megabytes, the link's time matters more than the last tenth of the size."""
    return zlib.compress(data, 6 if len(data) < 2 << 20 else 1)


class PackedMap:
    """The two parts are inflated apart, since choosing among builds needs only their files."""

    def __init__(self, data: bytes) -> None:
        self._fields = Fields.unpack(data)
        if not 1 <= (version := self._fields.get("version", int)) <= MAP_VERSION:
            raise VersionError("a build's map", version, MAP_VERSION)

    def files(self) -> list[SourceFile]:
        return [_decode_file(row) for row in self._inflate("files").list_of("files", list)]

    def code(self) -> Fields:
        return self._inflate("code")

    def _inflate(self, part: str) -> Fields:
        packed, inflater = self._fields.get(part, bytes), zlib.decompressobj()
        limit = min(MAX_MAP_SIZE, _ALWAYS_ALLOWED + _MOST_GROWTH * len(packed))
        try:
            data = inflater.decompress(packed, limit)
        except zlib.error as error:
            raise MalformedError("its map does not decompress") from error
        if not inflater.eof:
            raise MalformedError(f"its map is cut short, or grows to more than {limit} bytes")
        return Fields.unpack(data)


def _decode_file(row: list[Any]) -> SourceFile:
    kinds = (bytes, bytes, bytes, int, bool)
    if len(row) < len(kinds):
        raise MalformedError("a file in its map lacks fields")
    for value, kind in zip(row, kinds, strict=False):
        checked(value, kind, "a field of a file in its map")
    path, name = os.fsdecode(row[0]), os.fsdecode(row[1])
    if "\0" in path + name or name.startswith("/") or ".." in name.split("/") or row[3] >> 31:
        raise MalformedError("a file in its map has a path or a length that no file can have")
    return SourceFile(path, name, *row[2:5])
