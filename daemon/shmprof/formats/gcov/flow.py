"""
The count of every arc, from those that have a counter.

GCC counts only the arcs that are off a spanning tree. The others follow because each block is left
as often as it is entered. That does not hold while a function is running, nor for counters that
were read at different moments or that threads raced on, and then an arc can come out below zero.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from shmprof.formats.gcov.gcno import ENTRY, EXIT, FAKE, ON_TREE, Graphs
from shmprof.formats.gcov.kinds import ARCS
from shmprof.formats.gcov.notes import Notes
from shmprof.formats.gcov.objects import Object
from shmprof.formats.gcov.repair import Arc, repair_flow
from shmprof.profile.arrays import Indices, spread, starts_of


def _counted_arcs(one: Object, notes: Notes) -> Indices:
    """The arc of each counter."""
    graphs = notes.graphs
    counted = np.flatnonzero(graphs.flags & ON_TREE == 0)
    firsts = np.searchsorted(graphs.owners[counted], notes.places)
    return counted[spread(firsts, one.lengths[ARCS][one.present])]


def _solve(graphs: Graphs, counts: Indices) -> None:
    """Fills in the tree's arcs from its leaves, in all functions at once. Exit is entry."""
    roots = starts_of(graphs.blocks)
    sources, targets = (
        roots[graphs.owners] + np.where(ends == EXIT, ENTRY, ends)
        for ends in (graphs.sources, graphs.targets)
    )
    surplus, degree, open_arcs = np.zeros((3, graphs.blocks.sum()), np.int64)
    tree = np.flatnonzero(graphs.flags & ON_TREE)
    for ends, sign in ((targets, 1), (sources, -1)):
        np.add.at(surplus, ends, sign * counts)
        np.add.at(degree, ends[tree], 1)
        np.add.at(open_arcs, ends[tree], tree)  # at a leaf, the sum is the one that is left
    degree[roots] = -1
    leaves = np.flatnonzero(degree == 1)
    while len(leaves):
        arcs, first = np.unique(open_arcs[leaves], return_index=True)
        leaves = leaves[first]
        leads_out = sources[arcs] == leaves
        others = np.where(leads_out, targets[arcs], sources[arcs])
        counts[arcs] = np.where(leads_out, surplus[leaves], -surplus[leaves])
        np.add.at(surplus, others, surplus[leaves])
        np.subtract.at(degree, others, 1)
        np.subtract.at(open_arcs, others, arcs)
        leaves = others[degree[others] == 1]


def _arc_counts(one: Object, notes: Notes, is_for_compiler: bool) -> tuple[Indices, list[str]]:
    """None that matters is below zero. Also returns the functions that had to be repaired."""
    graphs = notes.graphs
    counts = np.zeros(len(graphs.flags), np.int64)
    if ARCS not in one.counters or not one.counters[ARCS].any():
        return counts, []
    counts[_counted_arcs(one, notes)] = one.counters[ARCS].view(np.int64)
    _solve(graphs, counts)

    def has(arcs: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.bincount(graphs.owners[arcs], minlength=len(graphs.functions)) > 0

    # A fork returns more often than it is called, in stock files too, and GCC's tools allow that
    # for any call. -fprofile-use does not for a volatile asm, which has the same fake arc.
    allows_forks = one.runs > 1 or not is_for_compiler
    is_free = (graphs.flags & FAKE != 0) & (graphs.targets == EXIT) & allows_forks
    # A function can run without a call only in a forked child, or in counts with no start of a run.
    was_called = has(counts > 0) & ~has(is_free & (counts < 0)) & (one.runs > 0 or is_for_compiler)
    lacks_call = was_called & ~has((graphs.sources == ENTRY) & (counts != 0))
    names = []
    for function in np.flatnonzero(has((counts < 0) & ~is_free) | lacks_call).tolist():
        own = slice(*np.searchsorted(graphs.owners, [function, function + 1]))
        columns = (graphs.sources, graphs.targets, graphs.flags, is_free, counts)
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
    arcs = counts[_counted_arcs(one, notes)].view(np.uint64)
    return replace(one, counters=one.counters | {ARCS: arcs}), names


def calls_of(one: Object, notes: Notes) -> Indices:
    """For each function that is present, as gcov gives them."""
    graphs = notes.graphs
    counts, _ = _arc_counts(one, notes, is_for_compiler=False)
    calls, entering = np.zeros(len(graphs.functions), np.int64), graphs.sources == ENTRY
    np.add.at(calls, graphs.owners[entering], counts[entering])
    return calls[notes.places]
