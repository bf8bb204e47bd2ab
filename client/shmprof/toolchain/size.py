"""The size of a supplied region, from the binaries alone. It mirrors shmprof_region_size."""

from collections.abc import Iterable

from shmprof.profile import binary as sections
from shmprof.profile.binary import Binary
from shmprof.profile.gcc_binary import gcov_marks
from shmprof.protocol import region

_MANIFEST_OVERHEAD = 1024
_ARRAYS = 3 + region.CORRECTIONS_PER_WORD  # live, origin, inherited, and the corrections
_TABLES = 2  # the live one, and the one from before the attach
_IN_MANIFEST = (sections.RECORDS, sections.NAMES, sections.VTABLES, sections.VTABLE_NAMES)
_GCOV_SITES, _GCOV_SITE_SIZE = 2, 24  # the mark that they follow, and the bytes of each
# The paths are in .rodata. Each function has an arc, and at worst an object and ten arrays.
_GCOV_PER_FUNCTION = 20 + 16 + 10 * 8


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def region_size(binaries: Iterable[Binary], values_per_site: int | None = None) -> int:
    """For the largest page that the target can have, so never less than the process will ask."""
    binaries = list(binaries)
    page = max(binary.largest_page for binary in binaries)

    def module_size(manifest: int, counters: int, slots: int) -> int:
        description = region.ENTRY.size + region.PATH_SIZE + _MANIFEST_OVERHEAD + manifest
        table = _round_up(slots * region.SLOT.size, region.TABLE_UNIT)
        return _round_up(description, page) + _ARRAYS * counters + _TABLES * table

    total = _round_up(region.HEADER.size, page)
    for binary in binaries:
        if binary.has_counters:
            sites = binary.size_of(sections.SITES) // region.WORD_SIZE
            total += module_size(
                sum(map(binary.size_of, _IN_MANIFEST)),
                binary.size_of(sections.COUNTERS) + binary.size_of(sections.BITMAP),
                sites * (values_per_site or region.LLVM_VALUES_PER_SITE),
            )
        if marks := gcov_marks(binary):
            site_bytes = marks[_GCOV_SITES + 1] - marks[_GCOV_SITES]
            counters = marks[-1] - marks[0] - site_bytes
            arcs = (marks[1] - marks[0]) // region.WORD_SIZE
            total += module_size(
                binary.size_of(".rodata") + arcs * _GCOV_PER_FUNCTION,
                counters,
                site_bytes
                // _GCOV_SITE_SIZE
                * max(values_per_site or 0, region.GCOV_VALUES_PER_SITE),
            )
    return total
