"""What an ELF file says about gcov's counters, from GCC or from clang."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from shmprof.elf.binary import Binary
from shmprof.elf.symbols import find_symbols
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.toolchains import GCC

_MARKS = "shmprof_gcov"  # see client/c/formats/gcov/linked/module.c
_COUNTERS = re.compile(rb"__gcov\d\.([^\0]*)")
_CLANG_COUNTERS = re.compile(rb"(__llvm_gcov_ctr[^\0]*)")
_CLANG_MESSAGE = b"cannot merge previous GCDA"  # from its runtime

# We set this bit in the version of clang's objects, as client/c/formats/gcov/object.h explains.
BY_CLANG = 1 << 31
# clang writes in the manner of GCC 4.8 or 11.1.
CLANG_AS_4, CLANG_AS_11 = (int.from_bytes(text, "big") for text in (b"408*", b"B11*"))


class Dialect(NamedTuple):
    """`unit` is the bytes that a record's length counts in."""

    major: int
    unit: int
    has_checksum: bool
    is_clangs: bool = False

    @classmethod
    def of(cls, version: int) -> "Dialect":
        """The version word of 12.2 reads "B22*"."""
        if version ^ BY_CLANG in (CLANG_AS_4, CLANG_AS_11):
            return cls(4 if version ^ BY_CLANG == CLANG_AS_4 else 11, 4, False, True)
        major = ((version >> 24) - ord("A")) * 10 + (version >> 16 & 0xFF) - ord("0")
        if not GCC.supports((major,)):
            maker = f"GCC {major}" if 0 < major < 100 else "a GCC before 7"
            maker += "" if 10 < major < 100 else " or clang's -coverage-version"
            raise MalformedError(
                f"it comes from {maker}, and this shmprof knows GCC {GCC.span}",
                "Build with one of those, or upgrade shmprof.",
            )
        return cls(major, 4, False) if major == 11 else cls(major, 1, True)


def gcov_marks(binary: Binary) -> list[int]:
    """The addresses that divide the counters by kind. There are none without libshmprof-gcov.o."""
    return binary.pointers_in(_MARKS)


def sections_with_paths(binary: Binary) -> list[str]:
    """Those that can hold the paths of the .gcda files. mold keeps strings apart."""
    return [name for name in binary.sections if name.startswith((".rodata", ".lrodata"))]


def _arrays(binary: Binary) -> Iterator[tuple[int, str]]:
    """The address and the function of each array of counters. A stripped file shows none."""
    return ((address, name) for name, address in find_symbols(binary, _COUNTERS) if address)


def stray_functions(binary: Binary) -> list[str]:
    """Those with counters outside the marks."""
    marks = gcov_marks(binary) or [0]
    arrays = list(_arrays(binary))
    if len(marks) > 1 or not binary.has_counters:  # else they are left to the stock runtime
        arrays += [(at, "clang's objects") for _, at in find_symbols(binary, _CLANG_COUNTERS) if at]
    return sorted({name for at, name in arrays if not marks[0] <= at < marks[-1]})


def has_clang_gcov(binary: Binary) -> bool:
    """Whether it has the runtime for clang's gcov counters, which shows in a stripped file too."""
    return any(_CLANG_MESSAGE in binary.read(name) for name in sections_with_paths(binary))


def functions_by_first_arc(binary: Binary) -> dict[int, str]:
    first = min(gcov_marks(binary), default=0)
    return {(at - first) // 8: name.partition(".lto_priv")[0] for at, name in _arrays(binary)}
