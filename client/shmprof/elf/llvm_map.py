"""Taking the code of a build's map from LLVM's coverage sections."""

import hashlib
import os
import struct
import zlib
from collections.abc import Iterator
from mmap import mmap
from typing import Any, NamedTuple

from shmprof.elf.binary import COVERAGE_FUNCTIONS, COVERAGE_MAP, Binary
from shmprof.elf.imports import can_return_twice
from shmprof.elf.objects import sections_named
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.toolchains import CLANG
from shmprof.system.texts import real_path

# LLVM counts the versions of its coverage mapping from 0. It has written 5 since LLVM 13, and 6,
# which adds MC/DC, since LLVM 18.
MAPPING_VERSIONS = (5, 6)

_HEAD = struct.Struct("<4xI4xI")  # the size of the unit's list of files, and the version
_MAX_LIST_SIZE = 64 << 20


class LlvmCode(NamedTuple):
    """`units` has each unit's list of files as the compiler wrote it, with the files' numbers."""

    paths: list[str]
    code: dict[str, Any]
    units: dict[bytes, list[int]]


def extract_llvm_code(binary: Binary) -> LlvmCode:
    numbers: dict[str, int] = {}
    units: dict[bytes, list[int]] = {}
    for version, listing in _units_in(binary.read(COVERAGE_MAP)):
        if version not in MAPPING_VERSIONS:
            raise MalformedError(
                f"{binary.path} has version {version + 1} of LLVM's coverage mapping",
                f"Upgrade shmprof, or build with clang {CLANG.span}.",
            )
        directory, *names = _decode_listing(listing)
        paths = [directory, *(os.path.join(directory, name) for name in names)]
        units[listing] = [numbers.setdefault(path, len(numbers)) for path in paths[1:]]
    # A function refers to its unit by a hash. The unit's file 0 is its directory, with no code.
    listed = [
        [hashlib.md5(listing, usedforsecurity=False).digest()[:8], files]
        for listing, files in units.items()
    ]
    code: dict[str, Any] = {"units": listed, "functions": binary.read(COVERAGE_FUNCTIONS)}
    code |= {"returns_twice": can_return_twice(binary)}
    return LlvmCode([real_path(path) for path in numbers], code, units)


def _units_in(section: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + _HEAD.size <= len(section):
        size, version = _HEAD.unpack_from(section, at)
        at += _HEAD.size + size
        yield version, section[at - size : at]
        at += -at % 8


def units_in_object(data: bytes | mmap) -> Iterator[bytes]:
    """Every list of files in an object file or an archive."""
    for section in sections_named(COVERAGE_MAP, data):
        yield from (listing for _, listing in _units_in(section))


def read_leb128(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where the next one starts."""
    value = 0
    for index, byte in enumerate(data[at : at + 9]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, at + index + 1
    raise MalformedError("a list of names is cut short")


def _decode_listing(listing: bytes) -> list[str]:
    count, at = read_leb128(listing, 0)
    _, at = read_leb128(listing, at)
    packed_size, at = read_leb128(listing, at)
    data, names = listing[at:], []
    try:
        data = zlib.decompressobj().decompress(data, _MAX_LIST_SIZE) if packed_size else data
    except zlib.error as error:
        raise MalformedError("a list of source files does not decompress") from error
    at = 0
    for _ in range(max(count, 1)):
        size, at = read_leb128(data, at)
        names.append(os.fsdecode(data[at : at + size]).replace("\0", ""))
        at += size
    return names
