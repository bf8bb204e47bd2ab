"""Coverage as an lcov file."""

import os
from collections.abc import Iterator

import numpy as np

from shmprof.mapping.coverage import Coverage, FileCoverage, Rows
from shmprof.mapping.kernels import format_rows
from shmprof.mapping.totals import Share, Summary


def encode_lcov(coverage: Coverage) -> bytes:
    return b"".join(part for path, file in coverage.items() for part in _record(path, file))


def _record(path: str, file: FileCoverage) -> Iterator[bytes]:
    """lcov refuses lines that ran in a function with no call, so such a function gets one."""
    summary, functions = Summary.of(file), file.function_rows
    head = ["SF:" + path.replace("\n", "\\n") + "\n"]
    head += [f"FN:{one.line},{one.symbol}\n" for one in functions]
    head += [f"FNDA:{one.calls or int(one.has_run)},{one.symbol}\n" for one in functions]
    yield os.fsencode("".join(head))
    yield _totals(b"FN", summary.functions)
    yield format_rows(b"DA:", file.line_rows)
    yield format_rows(b"BRDA:", _with_unreached(file.branch_rows))
    yield _totals(b"BR", summary.branches) + _totals(b"L", summary.lines) + b"end_of_record\n"


def _with_unreached(branches: Rows) -> Rows:
    """The branches of a block that never ran have no count, which a negative number stands for."""
    if not len(branches):
        return branches
    blocks = np.cumsum(np.append(0, (branches[1:, :2] != branches[:-1, :2]).any(axis=1)))
    is_reached = np.bincount(blocks, branches[:, 3] > 0)[blocks] > 0
    return np.column_stack([branches[:, :3], np.where(is_reached, branches[:, 3], -1)])


def _totals(prefix: bytes, share: Share) -> bytes:
    return b"%sF:%d\n%sH:%d\n" % (prefix, share.found, prefix, share.hit)
