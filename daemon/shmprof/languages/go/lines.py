"""
Lines and functions, from the counts of Go's blocks.

A block has only the lines on which it has more than comments and braces. A function starts at its
opening brace, and is named so:

    shop.Price, shop.Basket.Add   a function or method of the package shop, generic or not
    handle, Server.Run            the same in main
    shop.init@5                   one init of several in a file, on line 5
    shop.func@8, shop.func.2@8    the first and second literal outside any function, on line 8

A literal inside a function is part of that function.
"""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from shmprof.languages.go.module import Code
from shmprof.mapping.coverage import FileCoverage, Function, add_functions, by_first_column
from shmprof.profile.arrays import Words

_LARGEST = np.uint64(2**63 - 1)


def count_files(code: Code, counts: Words, wanted: Collection[int]) -> dict[int, FileCoverage]:
    """A line that several blocks share has the largest of their counts."""
    blocks, lines = code.lines.T
    signed, owners = np.minimum(counts, _LARGEST).astype(np.int64), code.owners[blocks]
    rows = np.column_stack([code.file[owners], lines, signed[blocks]])
    rows = rows[np.isin(rows[:, 0], list(wanted))]
    if not len(rows):
        return {}
    rows = rows[np.lexsort(rows.T[::-1])]
    is_largest = np.append((rows[1:, :2] != rows[:-1, :2]).any(axis=1), True)

    last_lines = code.line.copy()
    np.maximum.at(last_lines, owners, lines)
    have_run = np.maximum.reduceat(signed, code.first) > 0
    columns = (code.file, code.line, last_lines, signed[code.first], have_run)
    functions: defaultdict[int, list[Function]] = defaultdict(list)
    for name, file, line, *rest in zip(code.names, *(one.tolist() for one in columns), strict=True):
        functions[file].append(Function(line, name, *rest))
    return {
        file: FileCoverage(own, function_rows=add_functions(functions[file]))
        for file, own in by_first_column(rows[is_largest]).items()
    }
