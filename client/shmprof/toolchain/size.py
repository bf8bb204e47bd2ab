"""The size of a supplied region, from the binaries alone, by the formula that libshmprof uses."""

import ctypes
from collections.abc import Iterable

from shmprof.elf import binary as sections
from shmprof.elf.binary import Binary
from shmprof.elf.counters import lanes_size
from shmprof.elf.gcc_binary import gcov_marks, sections_with_paths
from shmprof.elf.record import read_maps
from shmprof.elf.scan import _library
from shmprof.toolchain.clients import program_of

_IN_MANIFEST = (sections.RECORDS, sections.NAMES, sections.VTABLES, sections.VTABLE_NAMES)
_GCOV_SITES = 2  # the index of the bound at which GCC's value sites start


def _call(name: str, *sizes: int) -> int:
    function = _library[name]
    function.restype = ctypes.c_uint64
    return int(function(*map(ctypes.c_uint64, sizes)))


def region_size(binaries: Iterable[Binary], values_per_site: int | None = None) -> int:
    """It assumes the target's largest page size, so a process never needs more than this."""
    binaries = list(binaries)
    page, rows = max(binary.largest_page for binary in binaries), values_per_site or 0
    total = _call("header_size", page)
    for binary in binaries:
        total += lanes_size(binary)
        llvm_map, gcov_map = map(len, read_maps(binary))
        if binary.has_counters:
            tables = sum(map(binary.size_of, _IN_MANIFEST)) + llvm_map
            counters = binary.size_of(sections.COUNTERS) + binary.size_of(sections.BITMAP)
            total += _call(
                "llvm_size", page, tables, counters, binary.size_of(sections.SITES), rows
            )
        if program := program_of(binary):
            total += program.size_in_region(page)
        if bounds := gcov_marks(binary):
            sites = bounds[_GCOV_SITES + 1] - bounds[_GCOV_SITES]
            arcs, counters = bounds[1] - bounds[0], bounds[-1] - bounds[0] - sites
            texts = sum(map(binary.size_of, sections_with_paths(binary))) + gcov_map
            total += _call("gcov_size", page, texts, arcs, counters, sites, rows)
    return total
