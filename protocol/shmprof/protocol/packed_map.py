"""A build's map as it lies in a binary and in a manifest. docs/protocol.md describes it."""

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
