"""Which compilers have made a binary, and in which version of LLVM's profile format it counts."""

import re
import struct

from shmprof.elf.binary import COUNTERS, OUR_NOTE, RECORDS, Binary
from shmprof.protocol.toolchains import CLANG, RUSTC, Toolchain, Version, parse_version

_SIGNATURES = {CLANG: rb"clang version (\d+)", RUSTC: rb"rustc version (\d+\.\d+)"}

_RECORD_SIZES = {8: 48, 9: 64, 10: 64, 11: 72}  # by raw version

_DISTANCE_IN_NOTE = 20  # see client/c/core/image.c
_VERSION_POINTER = 344  # its place in struct shmprof_module; see client/c/core/state.h
_RELOCATION = struct.Struct("<QIIq")  # its place, its type, its symbol and its addend
_SYMBOL_SIZE, _VALUE_IN_SYMBOL = 24, 8


def llvm_compilers_of(binary: Binary) -> dict[Toolchain, Version]:
    """The newest version of each that has signed the binary. Some linkers' options remove that."""
    comment = binary.read(".comment")
    found = {one: re.findall(signature, comment) for one, signature in _SIGNATURES.items()}
    return {
        toolchain: max(parse_version(text.decode()) for text in texts)
        for toolchain, texts in found.items()
        if texts
    }


def raw_version_of(binary: Binary) -> int | None:
    """
    The number that libshmprof will find when the binary runs, or None if it has none. This follows
    the library's own pointer to it, so it needs no symbols.
    """
    if not (binary.has_library and binary.has_counters):
        return None
    place = binary.address_of(OUR_NOTE) + _DISTANCE_IN_NOTE
    module = (place + _word_at(binary, place)) % 2**64
    return _word_at(binary, _pointer_at(binary, module + _VERSION_POINTER)) & 0xFFFFFFFF or None


def clashing_compilers(binary: Binary, raw_version: int) -> list[str]:
    """
    The compilers that have signed the binary, if its functions' records are not all of one version.
    Then some record that is read at this version's size points outside the counters.
    """
    comment = binary.read(".comment")
    signed = {
        f"{one.name} {text.decode()}"
        for one, signature in _SIGNATURES.items()
        for text in re.findall(signature, comment)
    }
    if len(signed) < 2:
        return []
    records, size = binary.read(RECORDS), _RECORD_SIZES[raw_version]
    first = binary.address_of(COUNTERS) - binary.address_of(RECORDS)
    counters = range(first, first + binary.size_of(COUNTERS))
    fits = len(records) % size == 0 and all(
        number * size + distance in counters
        for number, (distance,) in enumerate(struct.iter_unpack(f"<16xq{size - 24}x", records))
    )
    return [] if fits else sorted(signed)


def _word_at(binary: Binary, address: int) -> int:
    """0 for an address that is in none of the file's sections."""
    for section in binary.sections.values():
        if section.address and 0 <= address - section.address <= section.size - 8:
            with open(binary.path, "rb") as file:
                file.seek(section.offset + address - section.address)
                return int.from_bytes(file.read(8), "little")
    return 0


def _pointer_at(binary: Binary, address: int) -> int:
    """As the loader would leave it, if it put the binary at address 0."""
    table, wanted, at = binary.read(".rela.dyn"), struct.pack("<Q", address % 2**64), -1
    while (at := table.find(wanted, at + 1)) >= 0:
        if at % _RELOCATION.size == 0 and at + _RELOCATION.size <= len(table):
            _, _, symbol, addend = _RELOCATION.unpack_from(table, at)
            entry = binary.address_of(".dynsym") + symbol * _SYMBOL_SIZE
            return int(addend) + (_word_at(binary, entry + _VALUE_IN_SYMBOL) if symbol else 0)
    return _word_at(binary, address)
