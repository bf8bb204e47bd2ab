"""The windows, and so the tests, in which each line ran."""

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from shmprof.formats.coverage import Reading
from shmprof.formats.periods import Periods
from shmprof.mapping.finder import Finder
from shmprof.profile.arrays import Indices
from shmprof.profile.encoding import decode_series
from shmprof.profile.snapshot import Snapshot
from shmprof.system.progress import tracked


class LineWindows(NamedTuple):
    """
    For one file. A name of None stands for all the hidden set-ups, which are no tests. Many lines
    run in the same windows, so each of `lines` has the number of one of the `groups`, and each
    group has the numbers of its `names`.
    """

    names: list[str | None]
    groups: list[list[int]]
    lines: dict[int, int]

    @classmethod
    def of(cls, ran: dict[str | None, Indices]) -> "LineWindows":
        names = sorted(ran, key=lambda name: (name is None, name))
        lines = np.unique(np.concatenate(list(ran.values())))
        table = np.zeros((len(lines), len(names)), bool)
        for number, name in enumerate(names):
            table[lines.searchsorted(ran[name]), number] = True
        numbers: dict[bytes, int] = {}
        which = [numbers.setdefault(row.tobytes(), len(numbers)) for row in table]
        groups = [np.flatnonzero(np.frombuffer(row, bool)).tolist() for row in numbers]
        return cls(names, groups, dict(zip(lines.tolist(), which, strict=True)))


def windows_by_line(
    snapshot: Snapshot, reading: Reading, finder: Finder, paths: Container[str]
) -> dict[str, LineWindows]:
    """For those of the reading's `paths` that have run in any of the snapshot's windows."""
    periods = Periods(reading, finder, paths)
    found: defaultdict[str, dict[str | None, Indices]] = defaultdict(dict)
    for saved in tracked(snapshot.windows, "Reading windows"):
        window = saved.window
        series = [
            decode_series(one, lambda build: snapshot.manifests[build].layout)
            for one in saved.counted(periods.builds)
        ]
        period = Snapshot.of(series, snapshot.manifests, (), snapshot.taken_at, window.started_at)
        name = window.name if window.serves is None else None
        for path, lines in periods.lines_run(period).items():
            own = found[path]
            own[name] = np.union1d(own[name], lines) if name in own else lines
    return {path: LineWindows.of(ran) for path, ran in found.items()}
