"""
What an export has to say about its own result.

Importing this does not import numpy, so that a command can ask a daemon first.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from shmprof.protocol.errors import ShmprofError
from shmprof.system.times import moment

if TYPE_CHECKING:
    from shmprof.profile.series import Series
    from shmprof.profile.snapshot import Snapshot
    from shmprof.protocol.manifest import Layout

REBUILD_WITH_THREADS = "Build it with `shmprof cc --threads` or `shmprof cargo --threads`."


class Caution(str):
    """A note that counts may well be wrong, which is shown as a warning."""


class LeftOut(str):
    """A gap for counts that are in no part of the result."""

    def __new__(cls, reason: object) -> Self:
        return super().__new__(cls, f"left out: {reason}")


def label_of(note: str) -> str:
    return "warning" if isinstance(note, Caution) else "note"


@dataclass
class Remarks:
    """
    `gaps` are counts that are missing or wrong, and fail a strict export. `notes` do not.
    `blind_spots` leave the counts exact, but let a function run unseen.
    """

    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    blind_spots: list[str] = field(default_factory=list)

    def note_evictions(self, sites: int) -> None:
        if sites:
            self.notes.append(
                f"{sites} value {'site' if sites == 1 else 'sites'} saw more values than there was "
                "room for, so counts there are lower bounds. `shmprof show` gives each one's "
                "error, and SHMPROF_VALUES makes more room"
            )


def race_cautions(snapshot: Snapshot) -> list[Caution]:
    racing = sorted({title_of(series) for series in snapshot.series if series.racing_threads})
    if not racing:
        return []
    return [
        Caution(
            f"several threads ran on the plain counters of {some_of(racing)}. Where they ran the "
            "same code at once, counts are too low, and lines that never ran can show as run. "
            + REBUILD_WITH_THREADS
        )
    ]


def title_of(series: Series) -> str:
    return os.fsdecode(os.path.basename(series.paths[-1])) if series.paths else series.source.name


def lifetime_of(series: Series) -> str:
    """The first release did not record when a build last ran."""
    last = f" to {moment(series.until)}" if series.until else ""
    return f"from {moment(series.since)}{last}"


def describe_builds(series: Iterable[Series]) -> str:
    """The newest, and how many more."""
    builds = {one.layout.build: one for one in series}
    newest = max(builds.values(), key=lambda one: one.since)
    more = f" and {len(builds) - 1} more" * (len(builds) > 1)
    return f"build {newest.layout.build[:12]} of {title_of(newest)} ({lifetime_of(newest)}){more}"


def nothing_to_export() -> ShmprofError:
    return ShmprofError(
        "there are no counts for this format", "`shmprof show` lists what there is."
    )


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
