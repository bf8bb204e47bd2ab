"""What qualifies every view of a snapshot, with the advice that its languages have."""

from shmprof.languages.table import LANGUAGES
from shmprof.mapping.remarks import Remarks, race_cautions, some_of
from shmprof.profile.snapshot import Snapshot


def remarks_on(snapshot: Snapshot) -> Remarks:
    return Remarks([str(loss) for loss in snapshot.losses], notes_on(snapshot))


def notes_on(snapshot: Snapshot) -> list[str]:
    """These do not include the losses."""
    return [*race_cautions(snapshot), *_first_run_notes(snapshot)]


def _first_run_notes(snapshot: Snapshot) -> list[str]:
    """A mark that was set before a window began cannot be set again in it."""
    marking = [series for series in snapshot.series if series.layout.marks]
    if not (marking and snapshot.started_at):
        return []
    names = some_of(sorted({series.source.name for series in marking}))
    formats = sorted(LANGUAGES.keys() & {series.layout.format for series in marking})
    note = (
        f"{names} has counters that record only whether code has run, so of those this period "
        "shows only what ran for the first time in it"
    )
    hints = (LANGUAGES[name].load().how_to_count for name in formats)
    return [". ".join([note, *filter(None, hints)])]
