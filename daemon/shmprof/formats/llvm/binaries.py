"""Finding the binary of a build: where it ran, or among those that the user names."""

import os
from collections.abc import Iterator, Sequence

from shmprof.profile.binary import (
    CORRELATED_RECORDS,
    COVERAGE_MAP,
    DEBUG_INFO,
    NAMES,
    Binary,
    inspect_binary,
    require_binary,
)
from shmprof.profile.series import Series
from shmprof.protocol.errors import ShmprofError

# What a binary can be needed for, by the section that it must then have.
_LACKS = {
    COVERAGE_MAP: ("coverage map", ", or build it with -fcoverage-mapping"),
    CORRELATED_RECORDS: ("function records", ""),
    DEBUG_INFO: ("debug information", ", or build it with -g"),
}


class Binaries:
    """A binary goes by its build id, or failing that by its function names. Copies count once."""

    def __init__(self, given: Sequence[str]) -> None:
        self._given: dict[str | bytes, list[Binary]] = {}
        for binary in (binary for path in given for binary in _collect(path)):
            self._given.setdefault(_identity(binary), []).append(binary)
        self._used: set[str | bytes] = set()

    def find(self, series: Series, section: str, names_section: bytes = b"") -> Binary:
        wanted = series.layout.build_id or names_section
        self._used.add(wanted)
        stripped = None
        for binary in self._copies(series, wanted):
            if section in binary.sections:
                return binary
            stripped = stripped or binary
        if stripped:
            what, otherwise = _LACKS[section]
            raise ShmprofError(
                f"{stripped.path} has no {what}",
                f"Name its unstripped copy with --binary{otherwise}.",
            )
        raise _not_found(series)

    def _copies(self, series: Series, wanted: str | bytes) -> Iterator[Binary]:
        yield from self._given.get(wanted, []) if wanted else []
        for path in reversed(series.paths):
            binary = inspect_binary(os.fsdecode(path))
            if binary and _identity(binary) == wanted:
                yield binary

    def never_run(self) -> list[Binary]:
        """The given binaries with a coverage map that `find` was not asked for."""
        unused = (copies for key, copies in self._given.items() if key not in self._used)
        mapped = ([one for one in copies if COVERAGE_MAP in one.sections] for copies in unused)
        return [copies[0] for copies in mapped if copies]


def _not_found(series: Series) -> ShmprofError:
    remedy = "Name the binary that ran with --binary"
    path = os.fsdecode(series.paths[-1]) if series.paths else ""
    if not path:
        problem = f"{series.source.name} does not say where its binary is"
    elif os.path.exists(path):
        problem = f"{path} has been rebuilt since it ran"
        remedy += f", or drop its counts with `shmprof forget --build {series.layout.build[:12]}`"
    else:
        problem = f"{path} has been moved since it ran, or is its path in a sandbox"
    return ShmprofError(f"{problem} (build id {series.layout.build_id or 'none'})", f"{remedy}.")


def _identity(binary: Binary) -> str | bytes:
    return binary.build_id or binary.read(NAMES)


def _collect(path: str) -> list[Binary]:
    """GCC's .gcno files are given in the same way, and are no fault."""
    below = sorted(os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
    has_notes = any(name.endswith(".gcno") for name in [path, *below])
    if os.path.isdir(path) or has_notes:
        found = [binary for binary in map(inspect_binary, below) if binary]
    else:
        found = [require_binary(path)]
    if (usable := [binary for binary in found if binary.sections.keys() & _LACKS]) or has_notes:
        return usable
    raise ShmprofError(
        f"{path} has no {'binary with a ' if os.path.isdir(path) else ''}coverage map",
        "Give --binary an unstripped binary that was built for coverage or correlation.",
    )
