"""What the link has recorded in a binary about its counters under threads, and its maps."""

import hashlib
import struct
from dataclasses import dataclass
from enum import IntFlag

from shmprof.elf.binary import MAPS, Binary

_SECTION = "shmprof_linked"
_LAYOUT = struct.Struct("<IIqqqqQ160s")  # struct shmprof_linked in client/c/core/linked.h
_MAP = struct.Struct("<qQ16s")  # one for each kind follows
_SIZES = {2: _LAYOUT.size + 2 * _MAP.size, 1: _LAYOUT.size}  # by version


class Linked(IntFlag):
    LLVM_IS_EXACT = 0x01
    GCOV_IS_EXACT = 0x02
    HOSTS_LANES = 0x04
    FORBIDS_LANES = 0x08


KINDS = (Linked.LLVM_IS_EXACT, Linked.GCOV_IS_EXACT)  # in the order of a record's areas
_NO_FLAGS = Linked(0)


@dataclass(frozen=True)
class Record:
    """
    `areas` are the addresses of LLVM's lanes and of GCC's, or 0. `increments` counts the rewritten
    instructions, from the address `first` to `last`. `obstacle` says why there are none.
    """

    flags: Linked = _NO_FLAGS
    areas: tuple[int, int] = (0, 0)
    first: int = 0
    last: int = 0
    increments: int = 0
    obstacle: str = ""


def _bytes_of(binary: Binary) -> bytes:
    """The section's last record, since one from `shmprof flags --threads` follows the library's."""
    data = binary.read(_SECTION)
    for version, size in _SIZES.items():
        if len(data) % size == 0 and data[-size:][:4] == version.to_bytes(4, "little"):
            return data[-size:]
    return b""


def _place(binary: Binary) -> tuple[int, int]:
    """The record's address and file offset."""
    section = binary.sections[_SECTION]
    skipped = section.size - len(_bytes_of(binary))
    return section.address + skipped, section.offset + skipped


def read_record(binary: Binary) -> Record | None:
    """None for a binary from the first release, or one that is not linked with shmprof."""
    if not (data := _bytes_of(binary)):
        return None
    _, flags, *distances, increments, obstacle = _LAYOUT.unpack_from(data)
    llvm, gcov, first, last = (one and one + _place(binary)[0] for one in distances)
    text = obstacle.partition(b"\0")[0].decode(errors="replace")
    return Record(Linked(flags), (llvm, gcov), first, last, increments, text)


def encode_record(binary: Binary, record: Record) -> tuple[int, bytes]:
    """Where in the file the record goes, and its bytes. Its version stays as it is."""
    address, offset = _place(binary)
    distances = (one and one - address for one in (*record.areas, record.first, record.last))
    obstacle = record.obstacle.encode(errors="replace")
    version = _bytes_of(binary)[0]
    return offset, _LAYOUT.pack(version, record.flags, *distances, record.increments, obstacle)


def can_record_maps(binary: Binary) -> bool:
    return len(_bytes_of(binary)) > _LAYOUT.size


def encode_maps(binary: Binary, address: int, maps: tuple[bytes, bytes]) -> tuple[int, bytes]:
    """The same for the record's last part, when the maps lie end to end at `address`."""
    own_address, offset = _place(binary)
    distances = (address - own_address, address - own_address + len(maps[0]))
    entries = (
        _MAP.pack(distance, len(data), hashlib.sha256(data).digest())
        for distance, data in zip(distances, maps, strict=True)
    )
    return offset + _LAYOUT.size, b"".join(entries)


def read_maps(binary: Binary) -> tuple[bytes, bytes]:
    """LLVM's map and GCC's. One that the binary lacks is empty."""
    if not can_record_maps(binary):
        return b"", b""
    _, size, _ = _MAP.unpack_from(_bytes_of(binary), _LAYOUT.size)
    data = binary.read(MAPS)
    return data[:size], data[size:]
