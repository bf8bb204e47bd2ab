"""The formats of manifest that this release reads. A new language adds a row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from shmprof.formats.gcov import export as gcov_export
from shmprof.formats.gcov import functions as gcov_functions
from shmprof.formats.lines import Lines, PathRules
from shmprof.formats.listing import Functions
from shmprof.formats.llvm import export as llvm_export
from shmprof.formats.llvm import functions as llvm_functions
from shmprof.formats.metrics import module as metrics
from shmprof.formats.python import export as python_export
from shmprof.formats.python import functions as python_functions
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


FAMILIES = {
    "llvm": Family("LLVM", "profdata", llvm_functions.list_functions, llvm_export.export_lines),
    "gcov": Family("GCC", "gcda", gcov_functions.list_functions, gcov_export.export_lines),
    "python": Family(
        "Python", "coveragepy", python_functions.list_functions, python_export.export_lines
    ),
    "metric": Family("named", "prometheus", metrics.list_functions, None),
}


def by_family(snapshot: Snapshot) -> Iterator[tuple[Family | None, Snapshot]]:
    """None stands for a format from a later release."""
    for name in dict.fromkeys(series.layout.format for series in snapshot.series):
        own = tuple(series for series in snapshot.series if series.layout.format == name)
        yield FAMILIES.get(name), replace(snapshot, series=own)
