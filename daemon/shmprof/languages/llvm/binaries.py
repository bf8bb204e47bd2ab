"""The binaries of LLVM's builds, which are needed where a manifest lacks the map or the records."""

import os
from collections.abc import Iterator

from shmprof.elf.binary import (
    CORRELATED_RECORDS,
    COVERAGE_MAP,
    DEBUG_INFO,
    MAPS,
    NAMES,
    Binary,
    require_binary,
)
from shmprof.mapping.finder import Finder, binary_not_found
from shmprof.profile.series import Series
from shmprof.protocol.errors import ShmprofError

# What a binary can be needed for, by the section that it must then have.
_LACKS = {
    COVERAGE_MAP: ("coverage map", ", or build it with -fcoverage-mapping"),
    CORRELATED_RECORDS: ("function records", ""),
    DEBUG_INFO: ("debug information", ", or build it with -g"),
}


def find_binary(finder: Finder, series: Series, section: str, names: bytes = b"") -> Binary:
    """A binary goes by its build id, or failing that by its section of function names."""
    wanted, stripped = series.layout.build_id or names, None
    for binary in finder.candidates(series) if wanted else ():
        if identity_of(binary) == wanted:
            if section in binary.sections:
                return binary
            stripped = stripped or binary
    if not stripped:
        raise binary_not_found(series)
    what, otherwise = _LACKS[section]
    remedy = f"Name its unstripped copy with --binary{otherwise}."
    raise ShmprofError(f"{stripped.path} has no {what}", remedy)


def identity_of(binary: Binary) -> str | bytes:
    return binary.build_id or binary.read(NAMES)


def mapped_binaries(finder: Finder) -> Iterator[Binary]:
    """The given binaries with a coverage map. Copies count once."""
    mapped = (one for one in finder.all_binaries() if COVERAGE_MAP in one.sections)
    return iter({identity_of(one): one for one in mapped}.values())


def check_given(finder: Finder) -> None:
    """GCC's .gcno files are given in the same way, and are no fault."""
    for path, binaries in finder.binaries.items():
        is_useful = any(one.sections.keys() & {*_LACKS, MAPS} for one in binaries)
        if is_useful or any(name.endswith(".gcno") for name in finder.files[path]):
            continue
        if not os.path.isdir(path):
            require_binary(path)
        raise ShmprofError(
            f"{path} has no {'binary with a ' if os.path.isdir(path) else ''}coverage map",
            "Give --binary an unstripped binary that was built for coverage or correlation.",
        )
