"""Telling from the binaries whether threads may have lost counts."""

import os

from shmprof.formats.remarks import Remarks, some_of, title_of
from shmprof.profile.binary import Binary, inspect_binary
from shmprof.profile.gcc_binary import counts_atomically, starts_threads
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot


def binary_of(series: Series) -> Binary | None:
    """If it is still where it ran."""
    paths = reversed(series.paths) if series.layout.build_id else []
    found = (inspect_binary(os.fsdecode(path)) for path in paths)
    return next((one for one in found if one and one.build_id == series.layout.build_id), None)


def note_races(snapshot: Snapshot, remarks: Remarks) -> None:
    binaries = [(one, binary) for one in snapshot.by_build() if (binary := binary_of(one))]
    threaded = {series.source.name for series, binary in binaries if starts_threads(binary)}
    racing = {
        title_of(series)
        for series, binary in binaries
        if series.source.name in threaded and not counts_atomically(binary)
    }
    if racing:
        remarks.notes.append(
            f"in {some_of(sorted(racing))}, counts are short wherever threads ran the same code at "
            "once, unless it was compiled with -fprofile-update=atomic"
        )
