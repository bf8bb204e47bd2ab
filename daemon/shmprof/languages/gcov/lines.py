"""
From the counts of an object's arcs to those of each file's lines, functions and branches.

For clang's gcov counters, lines and calls are counted as by `llvm-cov gcov`.
"""

from collections import Counter, defaultdict
from collections.abc import Collection

import numpy as np

from shmprof.languages.gcov.graphs import Graphs
from shmprof.mapping.arms import KERNEL_WIDTH, branches_and_arms
from shmprof.mapping.coverage import (
    FileCoverage,
    Function,
    add_functions,
    as_rows,
    by_first_column,
)
from shmprof.mapping.kernels import read_map
from shmprof.profile.arrays import Indices


def count_files(
    graphs: Graphs, counts: Indices, numbers: Collection[int]
) -> dict[int, FileCoverage]:
    """Like gcov, this leaves out the functions that the compiler made up."""
    table = graphs.table
    starts = list(zip(table["file"].tolist(), table["first_line"].tolist(), strict=True))
    written = np.flatnonzero(table["is_artificial"] == 0).tolist()
    sharing = Counter(starts[at] for at in written)
    is_alone = np.array([sharing[start] > 1 for start in starts], bool)

    # A block's branches are listed once for each file that it has lines in.
    places = int(table["places"].sum())
    sizes = np.array([0, 4 * len(counts) + 2 * places], np.uint64)
    lines = np.empty((places, 3), np.int64)
    branches = np.empty((sizes[1], KERNEL_WIDTH), np.int64)
    inputs = (table, len(table), is_alone, graphs.arcs, counts, graphs.places())
    read_map("count_graph_lines", lines, branches, sizes, *inputs)
    lines, branches = lines[: sizes[0]].copy(), branches[: sizes[1]].copy()
    wrapped = Counter[int]()
    for rows in (lines, branches[:, :5]):
        wrapped.update(rows[rows[:, -1] < 0, 0].tolist())
        np.maximum(rows[:, -1], 0, out=rows[:, -1])

    calls, last_lines = np.maximum(graphs.calls(counts), 0).tolist(), table["last_line"].tolist()
    has_run = np.bincount(graphs.arcs["owner"][counts > 0], minlength=len(table)).tolist()
    functions = defaultdict(list)
    for at in written:
        (file, line), name = starts[at], graphs.names[at]
        last_line = max(line, last_lines[at])
        functions[file].append(Function(line, name, last_line, calls[at], bool(has_run[at])))
    lines_of, branches_of = by_first_column(lines), by_first_column(branches)
    no_lines = as_rows((), 2)
    return {
        number: FileCoverage(
            lines_of.get(number, no_lines),
            function_rows=add_functions(functions.get(number, ())),
            wrapped=wrapped[number],
            **branches_and_arms(branches_of.get(number)),
        )
        for number in numbers
        if number in lines_of or number in functions
    }
