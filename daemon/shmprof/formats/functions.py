"""Counts by function, whatever the language."""

from collections.abc import Sequence

from shmprof.formats.families import by_family
from shmprof.formats.listing import Functions
from shmprof.formats.remarks import unknown_format
from shmprof.profile.series import SeriesKey
from shmprof.profile.snapshot import Snapshot


def list_functions(snapshot: Snapshot, binaries: Sequence[str] = ()) -> list[Functions]:
    """One for each series of the snapshot, in its order."""
    listed: dict[SeriesKey, Functions] = {}
    for family, part in by_family(snapshot):
        if family:
            own = family.list_functions(part, binaries)
        else:
            own = [Functions.unreadable(unknown_format(one.layout)) for one in part.series]
        listed |= dict(zip((one.key for one in part.series), own, strict=True))
    return [listed[one.key] for one in snapshot.series]
