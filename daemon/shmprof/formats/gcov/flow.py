"""
The count of every arc, from those that have a counter.

GCC counts only the arcs that are off a spanning tree. The others follow because each block is left
as often as it is entered. That does not hold while a function is running, nor for counters that
were read at different moments or that threads raced on, and then an arc can come out below zero.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from shmprof.formats.gcov.gcno import ENTRY, EXIT, FAKE, ON_TREE
from shmprof.formats.gcov.kernels import solve_graphs
from shmprof.formats.gcov.kinds import ARCS
from shmprof.formats.gcov.notes import Notes
from shmprof.formats.gcov.objects import Object
from shmprof.formats.gcov.repair import Arc, repair_flow
from shmprof.profile.arrays import Indices, starts_of
from shmprof.profile.kernels import gather_ranges


def _counted_arcs(notes: Notes) -> Indices:
    """The arc of each counter."""
    counted = np.flatnonzero(notes.graphs.arcs["flags"] & ON_TREE == 0)
    numbers = notes.graphs.table["counters"].astype(np.int64)
    return gather_ranges(counted, starts_of(numbers)[notes.places], numbers[notes.places])


def _arc_counts(one: Object, notes: Notes, is_for_compiler: bool) -> tuple[Indices, list[str]]:
    """None that matters is below zero. Also returns the functions that had to be repaired."""
    graphs = notes.graphs
    owners, sources, targets, flags = graphs.arcs.view(np.uint32).reshape(-1, 4).T
    counts = np.zeros(len(flags), np.int64)
    if ARCS not in one.counters or not one.counters[ARCS].any():
        return counts, []
    counts[_counted_arcs(notes)] = one.counters[ARCS].view(np.int64)
    solve_graphs(counts, graphs.table, graphs.arcs)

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
            names.append(graphs.functions[function].name)
    return counts, names


def repaired(one: Object, notes: Notes) -> tuple[Object, list[str]]:
    counts, names = _arc_counts(one, notes, one.is_for_pgo)
    if not names:
        return one, names
    arcs = counts[_counted_arcs(notes)].view(np.uint64)
    return replace(one, counters=one.counters | {ARCS: arcs}), names


def calls_of(one: Object, notes: Notes) -> Indices:
    """For each function that is present, as gcov gives them."""
    graphs = notes.graphs
    counts, _ = _arc_counts(one, notes, is_for_compiler=False)
    calls, entering = np.zeros(len(graphs.table), np.int64), graphs.arcs["source"] == ENTRY
    np.add.at(calls, graphs.arcs["owner"][entering], counts[entering])
    return calls[notes.places]
