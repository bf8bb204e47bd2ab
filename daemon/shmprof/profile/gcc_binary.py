"""What an ELF file says about GCC's counters."""

import re
import struct
from collections.abc import Iterator

from shmprof.profile.binary import Binary

KNOWN_GCCS = range(11, 17)  # as in client/c/gcov.c

_MARKS = "shmprof_gcov"  # see client/c/gcc/module.c
_MARK = struct.Struct("<q")
_SYMBOL = struct.Struct("<IB3xQ8x")  # its name, its binding and type, and its address
_WEAK = 2
_COUNTERS = re.compile(rb"__gcov\d\.([^\0]*)")
_THREAD_STARTERS = re.compile(rb"(pthread_create|thrd_create|_ZNSt6thread15_M_start|GOMP_parallel)")
# `lock addq $1, offset(%rip)` and `lock incq offset(%rip)`.
_LOCKED_INCREMENTS = [
    re.compile(rb"\xf0\x48\x83\x05(....)\x01", re.DOTALL),
    re.compile(rb"\xf0\x48\xff\x05(....)", re.DOTALL),
]


def gcov_marks(binary: Binary) -> list[int]:
    """The addresses that divide the counters by kind. There are none without libshmprof-gcov.o."""
    data, start = binary.read(_MARKS), binary.address_of(_MARKS)
    places = range(0, len(data) - _MARK.size + 1, _MARK.size)
    return [start + at + _MARK.unpack_from(data, at)[0] for at in places]


def _symbols(
    binary: Binary, pattern: re.Pattern[bytes], table: str = ".symtab", texts: str = ".strtab"
) -> Iterator[tuple[str, int, bool]]:
    """Those whose name starts with a match: its group, the address, and whether it is weak."""
    names = {found.start(): found[1] for found in pattern.finditer(binary.read(texts))}
    data = binary.read(table) if names else b""
    for name, info, address in _SYMBOL.iter_unpack(data[: len(data) - len(data) % _SYMBOL.size]):
        if name in names:
            yield names[name].decode(errors="replace"), address, info >> 4 == _WEAK


def _arrays(binary: Binary) -> Iterator[tuple[int, str]]:
    """The address and the function of each array of counters. A stripped file shows none."""
    return ((address, name) for name, address, _ in _symbols(binary, _COUNTERS) if address)


def stray_functions(binary: Binary) -> list[str]:
    """Those with counters outside the marks."""
    marks = gcov_marks(binary) or [0]
    return sorted({name for at, name in _arrays(binary) if not marks[0] <= at < marks[-1]})


def functions_by_first_arc(binary: Binary) -> dict[int, str]:
    first = min(gcov_marks(binary), default=0)
    return {(at - first) // 8: name.partition(".lto_priv")[0] for at, name in _arrays(binary)}


def starts_threads(binary: Binary) -> bool:
    """libshmprof's own reference is weak, and pulls nothing into a static link."""
    imported = _symbols(binary, _THREAD_STARTERS, ".dynsym", ".dynstr")
    if ".interp" in binary.sections or ".gnu.version_r" in binary.sections:
        return any(not is_weak for _, _, is_weak in imported)
    return any(address for _, address, _ in _symbols(binary, _THREAD_STARTERS))


def counts_atomically(binary: Binary) -> bool:
    """Nothing but the code records -fprofile-update. False where that cannot be read."""
    marks, start = gcov_marks(binary), binary.address_of(".text")
    if binary.machine != "EM_X86_64" or len(marks) < 2:
        return False
    return any(
        marks[0] <= start + found.end() + int.from_bytes(found[1], "little", signed=True) < marks[1]
        for pattern in _LOCKED_INCREMENTS
        for found in pattern.finditer(binary.read(".text"))
    )
