"""What an export has to say about its own result."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.manifest import Layout


@dataclass
class Remarks:
    """`gaps` are counts that are missing or wrong, and fail a strict export. `notes` do not."""

    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Remarks":
        return cls([str(loss) for loss in snapshot.losses], first_run_notes(snapshot))

    def note_evictions(self, sites: int) -> None:
        if sites:
            self.notes.append(
                f"{sites} value {'site' if sites == 1 else 'sites'} saw more values than there was "
                "room for, so counts there are lower bounds. `shmprof show` gives each one's "
                "error, and SHMPROF_VALUES makes more room"
            )


def first_run_notes(snapshot: Snapshot) -> list[str]:
    """A mark that was set before a window began cannot be set again in it."""
    marking = [series for series in snapshot.series if series.layout.marks]
    if not (marking and snapshot.started_at):
        return []
    names = some_of(sorted({series.source.name for series in marking}))
    has_python = any(series.layout.format == "python" for series in marking)
    return [
        f"{names} has counters that record only whether code has run, so of those this period "
        "shows only what ran for the first time in it"
        + ". Python counts every execution with `run --counts` or `attach(counts=True)`"
        * has_python
    ]


def title_of(series: Series) -> str:
    return os.fsdecode(os.path.basename(series.paths[-1])) if series.paths else series.source.name


def unknown_format(layout: Layout) -> ShmprofError:
    return ShmprofError(
        f"it has counters of a kind that this shmprof cannot read ({layout.format!r})",
        "Upgrade shmprof, or leave it out with --name or --build.",
    )


def unreadable(series: Series, error: ShmprofError) -> ShmprofError:
    return ShmprofError(
        f"{series.source}, build {series.layout.build[:12]}: {error.cause}",
        error.remedy or "Its manifest is damaged: forget it.",
    )


def some_of(items: Iterable[str], most: int = 5) -> str:
    items = list(items)
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
