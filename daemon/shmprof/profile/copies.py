"""
Counts the processes behind a region's entries for one build.

A build has several entries if forked children count in the region, or if a process has loaded the
library from several paths. Only the first makes more processes. Children in different seats are
different processes, and so are those that have an entry each for the same path.
"""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from shmprof.protocol.region import Entry, EntryFlag

_CONTINUED = EntryFlag.CONTINUED.value

Load = tuple[Entry, tuple[bytes, ...]]  # an entry and its path, if it has one


def runs_of(entry: Entry) -> int:
    return (entry.more_runs + (not entry.flags & _CONTINUED)) % 2**64


def count_processes(loads: Iterable[Load], seat_starts: Sequence[int]) -> int:
    """`seat_starts` is sorted. A process that an earlier region has counted is left out."""
    seats: defaultdict[int, Counter[tuple[bytes, ...]]] = defaultdict(Counter)
    continued = set()
    for entry, path in loads:
        seat = bisect(seat_starts, entry.live) if entry.size else 0
        seats[seat][path] += runs_of(entry)
        if entry.flags & _CONTINUED:
            continued.add((seat, path))
    for seat, path in continued:
        seats[seat][path] += 1
    return (sum(max(runs.values()) for runs in seats.values()) - bool(continued)) % 2**64
