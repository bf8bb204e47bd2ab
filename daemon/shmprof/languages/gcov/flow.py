"""
The count of every arc, from those that have a counter.

GCC counts only the arcs that are off a spanning tree. The others follow because each block is left
as often as it is entered. That does not hold while a function is running, nor for counters that
were read at different moments or that threads raced on, and then an arc can come out below zero.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from shmprof.languages.gcov.graphs import ENTRY, EXIT, FAKE, ON_TREE
from shmprof.languages.gcov.kinds import ARCS
from shmprof.languages.gcov.notes import Notes
from shmprof.languages.gcov.objects import Object
from shmprof.languages.gcov.repair import Arc, repair_flow
from shmprof.mapping.races import proven_race
from shmprof.mapping.remarks import Remarks, some_of
from shmprof.profile.arrays import Indices, starts_of
from shmprof.profile.kernels import gather_ranges


def _counted_arcs(notes: Notes) -> Indices:
    """The arc of each counter."""
    counted = np.flatnonzero(notes.graphs.arcs["flags"] & ON_TREE == 0)
    numbers = notes.graphs.table["counters"].astype(np.int64)
    return gather_ranges(counted, starts_of(numbers)[notes.places], numbers[notes.places])


def _solved(one: Object, notes: Notes) -> Indices:
    """The count of every arc in the notes, as it follows from the counters."""
    counts = np.zeros(len(notes.graphs.arcs), np.int64)
    if ARCS in one.counters and one.counters[ARCS].any():
        counts[_counted_arcs(notes)] = one.counters[ARCS].view(np.int64)
        notes.graphs.solve(counts)
    return counts


def _further_below_zero(one: Object, notes: Notes, limit: int) -> list[str]:
    """The functions with an arc below -limit. That is no fault in a call, which may have forked."""
    arcs = notes.graphs.arcs
    owners = arcs["owner"][(_solved(one, notes) < -limit) & (arcs["flags"] & FAKE == 0)]
    return [notes.graphs.names[owner] for owner in np.unique(owners).tolist()]


def _arc_counts(one: Object, notes: Notes, is_for_compiler: bool) -> tuple[Indices, list[str]]:
    """None that matters is below zero. Also returns the functions that had to be repaired."""
    graphs = notes.graphs
    owners, sources, targets, flags = graphs.arcs.view(np.uint32).reshape(-1, 4).T
    counts = _solved(one, notes)
    if not counts.any():
        return counts, []

    def has(arcs: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.bincount(owners[arcs], minlength=len(graphs.table)) > 0

    # A fork returns more often than it is called, in stock files too, and GCC's tools allow that
    # for any call. -fprofile-use does not for a volatile asm, which has the same fake arc.
    allows_forks = one.runs > 1 or not is_for_compiler
    is_free = (flags & FAKE != 0) & (targets == EXIT) & allows_forks
    # A function can run without a call only in a forked child, or in counts with no start of a run.
    was_called = has(counts > 0) & ~has(is_free & (counts < 0)) & (one.runs > 0 or is_for_compiler)
    lacks_call = was_called & ~has((sources == ENTRY) & (counts != 0))
    names = []
    for function in np.flatnonzero(has((counts < 0) & ~is_free) | lacks_call).tolist():
        own = slice(*np.searchsorted(owners, [function, function + 1]))
        columns = (sources, targets, flags, is_free, counts)
        arcs = list(map(Arc, *(column[own].tolist() for column in columns)))
        repair_flow(arcs, bool(was_called[function]))
        if (mended := [arc.count for arc in arcs]) != counts[own].tolist():
            counts[own] = mended
            names.append(graphs.names[function])
    return counts, names


def arcs_of(one: Object, notes: Notes) -> Indices:
    """The count of every arc, as gcov takes it."""
    return _arc_counts(one, notes, is_for_compiler=False)[0]


def calls_of(one: Object, notes: Notes) -> Indices:
    """For each function that is present, as gcov gives them."""
    return notes.graphs.calls(arcs_of(one, notes))[notes.places]


class Findings:
    """Solves and repairs objects, and keeps the names of the functions that need a remark."""

    def __init__(self) -> None:
        self.repaired_names: list[str] = []
        self._raced: list[str] = []
        self._unbalanced: list[str] = []

    def arc_counts(self, one: Object, notes: Notes, under_way: int = 0) -> Indices:
        # clang has no arc for a call that does not return, so there such a sum proves no race.
        if under_way and not notes.graphs.is_clangs:
            self._raced += _further_below_zero(one, notes, under_way)
        counts, names = _arc_counts(one, notes, one.is_for_pgo)
        self.repaired_names += names
        return counts

    def repaired(self, one: Object, notes: Notes, under_way: int = 0) -> Object:
        """clang's stock files can be out of balance too, and ours are to equal them."""
        if notes.graphs.is_clangs:
            self._unbalanced += _further_below_zero(one, notes, 0)
            return one
        known = len(self.repaired_names)
        counts = self.arc_counts(one, notes, under_way)
        if len(self.repaired_names) == known:
            return one
        arcs = counts[_counted_arcs(notes)].view(np.uint64)
        return replace(one, counters=one.counters | {ARCS: arcs})

    def explain(self, remarks: Remarks) -> None:
        if self.repaired_names:
            remarks.notes.append(
                f"the flow of {some_of(dict.fromkeys(self.repaired_names))} was repaired, so "
                "counts there are estimates. That is needed for a function that is running, or "
                "that threads without atomic counters race in"
            )
        if self._unbalanced:
            remarks.notes.append(
                f"arcs of {some_of(dict.fromkeys(self._unbalanced))} come out below zero, as they "
                "would in clang's own files. That happens in a function that is running, that a "
                "call did not return to, that threads race in, "
                "or whose graph clang has noted wrongly"
            )
        if self._raced:
            remarks.gaps.append(proven_race(self._raced))
