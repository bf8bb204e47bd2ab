"""
Telling from the counts that threads have raced on plain counters.

Most lines and arcs are differences of counters, so a lost increment can put one below zero. So can
a call that was under way when the counters were read, but only by one for each thread. A count that
is further below zero than that proves a race.
"""

from collections.abc import Iterable

from shmprof.mapping.remarks import REBUILD_WITH_THREADS, some_of
from shmprof.profile.series import Series


class ProvenRace(str):
    """A gap that the doctor takes for a problem."""


def calls_under_way(series: Series) -> int:
    """The most that a count can be below zero without a race, or 0 if no race is suspected."""
    return series.racing_threads * max(series.runs, 1)


def proven_race(places: Iterable[str]) -> ProvenRace:
    return ProvenRace(
        f"threads have raced on plain counters in {some_of(sorted(set(places)))}, where the counts "
        f"contradict each other. {REBUILD_WITH_THREADS}"
    )
