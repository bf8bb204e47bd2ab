"""Counts by function, whatever the language."""

from collections.abc import Sequence

from shmprof.formats.listing import Functions
from shmprof.formats.llvm import catalogue
from shmprof.formats.llvm import functions as llvm
from shmprof.formats.remarks import unknown_format
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable


def list_functions(snapshot: Snapshot, binaries: Sequence[str] = ()) -> list[Functions]:
    """One for each series of the snapshot, in its order."""
    modules = catalogue.Catalogue(snapshot, binaries)
    listed = []
    for series in snapshot.series:
        try:
            if series.layout.format != catalogue.FORMAT:
                raise unknown_format(series.layout)
            listed.append(llvm.list_functions(modules, series))
        except ShmprofError as error:
            listed.append(Functions.of(f"unreadable ({printable(str(error))})", "calls", [], []))
    return listed
