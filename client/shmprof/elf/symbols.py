"""Looking symbols up by name, without decoding a whole table."""

import re
import struct
from collections.abc import Iterator

from shmprof.elf.binary import Binary

STATIC, DYNAMIC = (".symtab", ".strtab"), (".dynsym", ".dynstr")

_SYMBOL = struct.Struct("<I2xHQ8x")  # its name, its section and its address


def find_symbols(
    binary: Binary, pattern: re.Pattern[bytes], table: tuple[str, str] = STATIC
) -> Iterator[tuple[str, int]]:
    """
    For each symbol whose name starts with a match: the pattern's group, and the symbol's address,
    which is 0 if another module defines it.
    """
    entries, texts = table
    names = {found.start(): found[1] for found in pattern.finditer(binary.read(texts))}
    data = binary.read(entries) if names else b""
    whole = data[: len(data) - len(data) % _SYMBOL.size]
    for name, section, address in _SYMBOL.iter_unpack(whole):
        if name in names:
            yield names[name].decode(errors="replace"), address if section else 0
