"""Finding one section in object files and archives, without reading the rest of them."""

import struct
from collections.abc import Iterator
from mmap import mmap

_ELF, _ARCHIVE = b"\x7fELF\x02\x01", b"!<arch>\n"
_MEMBER = struct.Struct("48x10s2x")  # its size, in decimal
_FILE = struct.Struct("<40xQ12xHH")  # where the sections' table lies, its length, and that of names
_SECTION = struct.Struct("<I20xQQI20x")  # the name, the offset, the size and the link
_LARGE_INDEX = 0xFFFF


def sections_named(name: str, data: bytes | mmap) -> Iterator[bytes]:
    """The contents of each. What is no object file has none, and damage ends the search."""
    try:
        for start in _members(data):
            if data[start : start + len(_ELF)] == _ELF:
                yield from _sections_at(start, name.encode() + b"\0", data)
    except (struct.error, ValueError, IndexError, OverflowError):
        return


def _members(data: bytes | mmap) -> Iterator[int]:
    if data[: (at := len(_ARCHIVE))] != _ARCHIVE:
        yield 0
        return
    while at < len(data):
        size = abs(int(_MEMBER.unpack_from(data, at)[0]))
        yield at + _MEMBER.size
        at += _MEMBER.size + size + size % 2


def _sections_at(start: int, name: bytes, data: bytes | mmap) -> Iterator[bytes]:
    table, count, index = _FILE.unpack_from(data, start)
    # Numbers that are too large for the file's header are in the first section's.
    _, _, large_count, large_index = _SECTION.unpack_from(data, table := start + table)
    rows = list(_SECTION.iter_unpack(data[table : table + (count or large_count) * _SECTION.size]))
    _, offset, size, _ = rows[large_index if index == _LARGE_INDEX else index]
    names = data[start + offset : start + offset + size]
    for name_at, offset, size, _ in rows:
        if names.startswith(name, name_at):
            yield data[start + offset : start + offset + size]
