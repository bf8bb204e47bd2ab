"""The record that `shmprof go` links into a program, among its read-only data."""

import hashlib
import mmap
import re
import struct
from typing import NamedTuple

from shmprof.elf.binary import Binary
from shmprof.protocol.errors import VersionError
from shmprof.protocol.toolchains import Version, parse_version

RECORD_VERSION = 1
# In a map, the file of a function whose lines are not those of any text that was hashed.
NO_FILE = 0xFFFFFFFF
# The function that a main package with coverage calls.
STARTS_RUNTIME = b"runtime/coverage.initHook"

_MAGIC = b"\xffshmprof go map\xff"
# The magic number, the version, the packages, the counters, the map's size and its digest.
_HEAD = struct.Struct("<16sIIII16s")
_BUILD_INFO = ".go.buildinfo"


class GoRecord(NamedTuple):
    packages: int
    counters: int
    map: bytes


def _digest(packed_map: bytes) -> bytes:
    return hashlib.sha256(packed_map).digest()[:16]


def encode_record(packed_map: bytes, packages: int, counters: int) -> bytes:
    head = _MAGIC, RECORD_VERSION, packages, counters, len(packed_map), _digest(packed_map)
    return _HEAD.pack(*head) + packed_map


def is_go(binary: Binary) -> bool:
    return _BUILD_INFO in binary.sections


def go_version_of(binary: Binary) -> Version | None:
    """It is the first string in the information that Go records of every build."""
    found = re.search(rb"go(\d+\.\d+)", binary.read(_BUILD_INFO, 128))
    return parse_version(found[1].decode()) if found else None


def read_go_record(binary: Binary) -> GoRecord | None:
    """None unless `shmprof go` has linked it."""
    data = binary.read(".rodata") if is_go(binary) else b""
    at = data.find(_MAGIC)
    while 0 <= at <= len(data) - _HEAD.size:
        _, version, packages, counters, size, digest = _HEAD.unpack_from(data, at)
        packed_map = data[at + _HEAD.size : at + _HEAD.size + size]
        if _digest(packed_map) == digest:
            if version > RECORD_VERSION:
                raise VersionError(f"the record in {binary.path}", version, RECORD_VERSION)
            return GoRecord(packages, counters, packed_map)
        at = data.find(_MAGIC, at + 1)
    return None


def has_go_counters(binary: Binary) -> bool:
    """Whether it was built with -cover, with shmprof or without."""
    if not is_go(binary):
        return False
    with open(binary.path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return data.find(_MAGIC) >= 0 or data.find(STARTS_RUNTIME) >= 0
