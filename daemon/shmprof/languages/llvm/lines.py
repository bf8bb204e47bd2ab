"""From the counts of LLVM's ranges to those of each file's lines, functions and branches."""

import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from shmprof.languages.llvm import variants
from shmprof.languages.llvm.decisions import condition_rows
from shmprof.languages.llvm.ranges import DECISION, SKIPPED, Counted, Table
from shmprof.mapping.arms import KERNEL_WIDTH, branches_and_arms
from shmprof.mapping.coverage import (
    FileCoverage,
    Function,
    Rows,
    add_functions,
    as_rows,
    by_first_column,
)
from shmprof.mapping.kernels import read_map
from shmprof.profile.arrays import Indices, run_starts
from shmprof.protocol.packed_map import SourceFile

# A range can be long, but a map whose lines outnumber its ranges by this much is not a program's.
_LINES_FOR_FREE, _LINES_PER_RANGE = 1 << 22, 64


def count_files(
    counted: Counted, files: Sequence[SourceFile], numbers: Collection[int]
) -> dict[int, FileCoverage]:
    is_wanted = np.zeros(len(files) + 1, bool)
    is_wanted[list(numbers)] = True
    with ThreadPoolExecutor(1) as pool:  # a kernel releases the GIL
        line_rows = pool.submit(_line_rows, counted.ranges, is_wanted)
        branch_rows = pool.submit(_branch_rows, counted.branches, is_wanted)
        conditions = by_first_column(condition_rows(counted, is_wanted))
        functions = _functions(counted, files, is_wanted)
    lines, branches = by_first_column(line_rows.result()), by_first_column(branch_rows.result())
    wrapped = np.bincount(below_zero(counted, 0, "file"), minlength=len(is_wanted)).tolist()
    no_lines, no_conditions = as_rows((), 2), as_rows((), 4)
    counts = {
        number: FileCoverage(
            lines.get(number, no_lines),
            function_rows=add_functions(functions.get(number, ())),
            condition_rows=conditions.get(number, no_conditions),
            wrapped=wrapped[number],
            **branches_and_arms(branches.get(number)),
        )
        for number in lines.keys() | functions.keys()
    }
    if counted.profile.variant & variants.BYTES:
        return {number: file.as_marks() for number, file in counts.items()}
    return counts


def below_zero(counted: Counted, limit: int, column: str) -> Indices:
    """The file or the function of each count that is below -limit."""
    ranges, branches = counted.ranges, counted.branches
    is_low = np.minimum(*branches["counts"].T) < -limit
    found = [ranges[column][ranges["count"] < -limit], branches[column][is_low]]
    return np.concatenate(found).astype(np.int64)


def raced_files(counted: Counted, files: Sequence[SourceFile], under_way: int) -> list[str]:
    """Those with a count that is further below zero than the calls under way can put it."""
    numbers = sorted(set(below_zero(counted, under_way, "file").tolist())) if under_way else []
    return [files[number].path for number in numbers if number < len(files)]


def _line_rows(ranges: Table, is_wanted: NDArray[np.bool_]) -> Rows:
    last_lines = np.zeros(len(is_wanted), np.int64)
    np.maximum.at(last_lines, ranges["file"].astype(np.intp), ranges["end"] >> 32)
    room = min(int(last_lines[is_wanted].sum()), _LINES_FOR_FREE + _LINES_PER_RANGE * len(ranges))
    rows = np.empty((room, 3), np.int64)
    inputs = ranges, len(ranges), is_wanted, len(is_wanted)
    return rows[: read_map("count_range_lines", rows, room, *inputs)]


def _branch_rows(branches: Table, is_wanted: NDArray[np.bool_]) -> Rows:
    rows = np.empty((2 * len(branches), KERNEL_WIDTH), np.int64)
    return rows[
        : read_map("list_branches", rows, branches, len(branches), is_wanted, len(is_wanted))
    ]


def _functions(
    counted: Counted, files: Sequence[SourceFile], is_wanted: NDArray[np.bool_]
) -> dict[int, list[Function]]:
    """A function stands where its first range starts, and that range counts its calls."""
    ranges, names = counted.ranges, counted.profile.names
    is_code = ranges["kind"] != DECISION
    ranges = ranges if is_code.all() else ranges.compress(is_code)
    starts = run_starts(ranges["function"])
    if not len(starts):
        return {}
    is_own = (ranges["view"] == 0) & (ranges["kind"] != SKIPPED)
    last_lines = np.maximum.reduceat(ranges["end"] * is_own, starts) >> 32
    peaks = np.maximum.reduceat(ranges["count"], starts)
    firsts = ranges.take(starts)
    keys = counted.names[firsts["function"]]
    kept = is_wanted[firsts["file"]] & names.has(keys)
    lines, calls = firsts["start"] >> 32, np.maximum(firsts["count"], 0)
    columns = (firsts["file"], lines, np.maximum(last_lines, lines), calls, peaks > 0)
    functions = defaultdict(list)
    rows = zip(names.look_up(keys[kept]), *(one[kept].tolist() for one in columns), strict=True)
    # llvm-cov takes a static function's file off its name, if that is how the map spells it.
    prefixes = [(f"{file.path}:", f"{file.path};") for file in files]
    codec = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()  # as in os.fsdecode
    for name, number, line, last_line, count, has_run in rows:
        if (symbol := name.decode(*codec)).startswith(prefixes[number]):
            symbol = symbol[len(prefixes[number][0]) :]
        functions[number].append(Function(line, symbol, last_line, count, has_run))
    return functions
