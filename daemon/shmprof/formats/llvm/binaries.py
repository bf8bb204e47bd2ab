"""Finding the binary of a build: where it ran, or among those that the user names."""

import os
from collections.abc import Iterator, Sequence

from shmprof.formats.llvm.profile import Module
from shmprof.profile.binary import COVERAGE_MAP, NAMES, Binary, inspect_binary, require_binary
from shmprof.profile.series import Series
from shmprof.protocol.errors import ShmprofError


class Binaries:
    """Only binaries with a coverage map count. Copies of one build count once."""

    def __init__(self, given: Sequence[str]) -> None:
        self._given = {_identity(binary): binary for path in given for binary in _collect(path)}
        self._used: set[str | bytes] = set()

    def find(self, series: Series, module: Module) -> Binary | None:
        wanted = series.layout.build_id or module.names_section
        self._used.add(wanted)
        if wanted in self._given:
            return self._given[wanted]
        return next(
            (one for one in _recorded(series, wanted) if COVERAGE_MAP in one.sections), None
        )

    def explain_missing(self, series: Series, module: Module) -> ShmprofError:
        wanted = series.layout.build_id or module.names_section
        if stripped := next(_recorded(series, wanted), None):
            return ShmprofError(
                f"{stripped.path} has no coverage map",
                "Name its unstripped copy with --binary, or build it with -fcoverage-mapping.",
            )
        where = os.fsdecode(series.paths[-1]) if series.paths else series.source.name
        return ShmprofError(
            f"{where} has been moved or rebuilt since it ran "
            f"(build id {series.layout.build_id or 'none'})",
            "Name the binary that ran with --binary.",
        )

    def never_run(self) -> list[Binary]:
        """The given binaries that `find` was not asked for."""
        return [binary for identity, binary in self._given.items() if identity not in self._used]


def _identity(binary: Binary) -> str | bytes:
    return binary.build_id or binary.read(NAMES)


def _recorded(series: Series, wanted: str | bytes) -> Iterator[Binary]:
    for path in reversed(series.paths):
        binary = inspect_binary(os.fsdecode(path))
        if binary and _identity(binary) == wanted:
            yield binary


def _collect(path: str) -> list[Binary]:
    if os.path.isdir(path):
        paths = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
        found = [binary for binary in map(inspect_binary, sorted(paths)) if binary]
    else:
        found = [require_binary(path)]
    if usable := [binary for binary in found if COVERAGE_MAP in binary.sections]:
        return usable
    raise ShmprofError(
        f"{path} has no {'binary with a ' if os.path.isdir(path) else ''}coverage map",
        "Give --binary an unstripped binary that was built for coverage.",
    )
