"""
Functions that ran as part of others.

When it optimises, GCC inlines small functions before it adds counters. Such a function's own
counters stay at zero, and its lines are counted in blocks of its caller.
"""

import numpy as np

from shmprof.languages.gcov.graphs import Graphs
from shmprof.profile.arrays import Indices, starts_of
from shmprof.protocol.packed_map import SourceFile

BLIND_SPOT = (
    "GCC may inline functions of {} before it adds counters. Such a function counts as run if "
    "any of its lines did, but one whose code was optimised away leaves no trace and may be "
    "listed. Build with -fno-early-inlining"
)


class InlinedLines:
    """For each source file, the lines that ran in functions that do not contain them."""

    def __init__(self) -> None:
        self._hosts: dict[SourceFile, dict[int, set[int]]] = {}

    def add(self, graphs: Graphs, counts: Indices, numbers: Indices) -> None:
        """`counts` are those of the arcs, and `numbers` are what `hosts_of` calls the functions."""
        if graphs.is_clangs or not counts.any():  # clang adds its counters before it inlines
            return
        owners, blocks, files, lines = _foreign_places(graphs)
        if not len(owners):
            return
        arcs, firsts = graphs.arcs[counts > 0], starts_of(graphs.table["blocks"].astype(np.int64))
        ran = np.isin(firsts[owners] + blocks, firsts[arcs["owner"]] + arcs["target"])
        columns = (files[ran], lines[ran], numbers[owners[ran]])
        for file, line, host in zip(*(column.tolist() for column in columns), strict=True):
            self._hosts.setdefault(graphs.files[file], {}).setdefault(line, set()).add(host)

    def hosts_of(self, file: SourceFile, first: int, last: int) -> set[int]:
        """The functions that ran some of these lines."""
        known = self._hosts.get(file, {})
        lines = range(first, last + 1) if last - first < len(known) else known
        return {host for line in lines if first <= line <= last for host in known.get(line, ())}

    def __contains__(self, file: SourceFile) -> bool:
        return file in self._hosts


def _foreign_places(graphs: Graphs) -> tuple[Indices, Indices, Indices, Indices]:
    """The function, block, file and line of each place that lies outside its function."""
    table, sizes = graphs.table, graphs.table["places"]
    places = graphs.places()[: sizes.sum()]
    file, first, last = (table[name].repeat(sizes) for name in ("file", "first_line", "last_line"))
    foreign = np.flatnonzero(
        (places[:, 1] != file) | (places[:, 2] < first) | (places[:, 2] > last)
    )
    blocks, files, lines, _ = places[foreign].T.astype(np.int64)
    return np.searchsorted(np.cumsum(sizes, dtype=np.int64), foreign, "right"), blocks, files, lines
