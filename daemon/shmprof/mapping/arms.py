"""
What each arm of a branch stands for, so that a page can name it.

A table of arms is in order. Each row has a line, a branch's number on that line, and a word with
a kind and two numbers. It may be of more branches than a file has, or of fewer.

TRUE and FALSE are the outcomes of the condition from one column up to another, which count bytes
from 1. If the second is 0, the condition is in the macro at the first. A JUMP goes to a line, which
is 0 if that is not known. An EXIT leaves the function.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Table = NDArray[np.int64]

TRUE, FALSE, JUMP, EXIT = range(1, 5)
# A kernel's table has the file, the four columns of a branch, and its arm.
KERNEL_WIDTH = 6
_BITS = 30
_MOST = (1 << _BITS) - 1


def pack_arm(kind: int, first: int = 0) -> int:
    """As in daemon/c/numbers.h."""
    return kind << 2 * _BITS | min(first, _MOST) << _BITS


def branches_and_arms(rows: _Table | None) -> dict[str, Any]:
    """The fields of a FileCoverage, as views of one file's part of a kernel's table."""
    return {} if rows is None else {"branch_rows": rows[:, :4], "arm_rows": rows[:, ::2]}


def join_arms(tables: Sequence[_Table]) -> _Table:
    rows = np.concatenate(tables)
    return rows[np.unique(rows[:, 0] << 32 | rows[:, 1], return_index=True)[1]]


def look_up_arms(branches: _Table, arms: _Table) -> _Table:
    """For each branch, its arm's kind and numbers, or zeros."""
    keys, wanted = arms[:, 0] << 32 | arms[:, 1], branches[:, 0] << 32 | branches[:, 2]
    found = keys.searchsorted(wanted)
    words = np.append(arms[:, 2], 0)[found] * (np.append(keys, -1)[found] == wanted)
    return np.column_stack([words >> 2 * _BITS, words >> _BITS & _MOST, words & _MOST])
