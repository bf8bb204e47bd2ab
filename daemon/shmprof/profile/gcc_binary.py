"""Where an ELF file has GCC's counters."""

import re
import struct

from shmprof.profile.binary import Binary

_MARKS = "shmprof_gcov"  # see client/c/gcc/module.c
_MARK = struct.Struct("<q")
_SYMBOL = struct.Struct("<I4xQ8x")  # its name and its address
_COUNTERS = re.compile(rb"__gcov\d\.([^\0]*)")


def gcov_marks(binary: Binary) -> list[int]:
    """The addresses that divide the counters by kind. There are none without libshmprof-gcov.o."""
    data, start = binary.read(_MARKS), binary.address_of(_MARKS)
    places = range(0, len(data) - _MARK.size + 1, _MARK.size)
    return [start + at + _MARK.unpack_from(data, at)[0] for at in places]


def stray_functions(binary: Binary) -> list[str]:
    """Those with counters outside the marks. A stripped file shows none."""
    names = {found.start(): found[1] for found in _COUNTERS.finditer(binary.read(".strtab"))}
    symbols = binary.read(".symtab") if names else b""
    marks = gcov_marks(binary) or [0]
    strays = (
        names[name]
        for name, address in _SYMBOL.iter_unpack(
            symbols[: len(symbols) - len(symbols) % _SYMBOL.size]
        )
        if name in names and address and not marks[0] <= address < marks[-1]
    )
    return sorted({name.decode(errors="replace") for name in strays})
