"""The size of a supplied region, from the binaries alone. It mirrors shmprof_region_size."""

from collections.abc import Iterable

from shmprof.profile.binary import COUNTERS, NAMES, RECORDS, Binary
from shmprof.protocol.region import CORRECTIONS_PER_WORD, ENTRY, HEADER, PATH_SIZE

_MANIFEST_OVERHEAD = 512
_ARRAYS = 3 + CORRECTIONS_PER_WORD  # live, origin, inherited, and the corrections


def region_size(binaries: Iterable[Binary]) -> int:
    """For the largest page that the target can have, so never less than the process will ask."""
    binaries = list(binaries)
    page = max(binary.largest_page for binary in binaries)

    def pages(size: int) -> int:
        return -(-size // page) * page

    total = pages(HEADER.size)
    for binary in binaries:
        if binary.has_counters:
            manifest = _MANIFEST_OVERHEAD + binary.size_of(RECORDS) + binary.size_of(NAMES)
            total += pages(ENTRY.size + PATH_SIZE + manifest) + _ARRAYS * binary.size_of(COUNTERS)
    return total
