"""The formats of manifest that this release reads. A new language adds one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from shmprof.formats.lines import Lines, PathRules
from shmprof.formats.listing import Functions
from shmprof.formats.remarks import Remarks
from shmprof.profile.snapshot import Snapshot


class Family(NamedTuple):
    """
    Each function gets a snapshot with only the family's series, and what the user gave as --binary.
    `native` is the format of export that holds all that they count. `export_lines` gives recorded
    paths; the rules only tell it where to find sources, and which files nobody will look at.
    """

    title: str
    native: str
    list_functions: Callable[[Snapshot, Sequence[str]], list[Functions]]
    export_lines: Callable[[Snapshot, Sequence[str], PathRules, Remarks], Lines] | None


def _llvm() -> Family:
    from shmprof.formats.llvm import export, functions

    return Family("LLVM", "profdata", functions.list_functions, export.export_lines)


def _gcov() -> Family:
    from shmprof.formats.gcov import export, functions

    return Family("GCC", "gcda", functions.list_functions, export.export_lines)


def _python() -> Family:
    from shmprof.formats.python import export, functions

    return Family("Python", "coveragepy", functions.list_functions, export.export_lines)


def _metric() -> Family:
    from shmprof.formats.metrics import module

    return Family("named", "prometheus", module.list_functions, None)


# Functions, so that a command imports only the families that its snapshot has.
_FAMILIES = {"llvm": _llvm, "gcov": _gcov, "python": _python, "metric": _metric}


def by_family(snapshot: Snapshot) -> Iterator[tuple[Family | None, Snapshot]]:
    """None stands for a format from a later release."""
    for name in dict.fromkeys(series.layout.format for series in snapshot.series):
        own = tuple(series for series in snapshot.series if series.layout.format == name)
        yield _FAMILIES[name]() if name in _FAMILIES else None, replace(snapshot, series=own)
