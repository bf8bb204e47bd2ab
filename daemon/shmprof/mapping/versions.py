"""Relating the counts of two versions of one file, which must never be added by line number."""

import bisect
from collections import defaultdict

import numpy as np

from shmprof.mapping.coverage import FileCoverage, Function, Rows, add_functions, add_up
from shmprof.mapping.identity import plain_name


def may_be_one_text(one: FileCoverage, other: FileCoverage, is_one_program: bool) -> bool:
    """
    For builds that do not say what text they had. Two releases of a program must have code in the
    same places. Two programs may have different functions, but not in each other's way.
    """
    ours, theirs = _spans(one), _spans(other)
    if is_one_program:
        return ours == theirs and np.array_equal(one.line_rows[:, 0], other.line_rows[:, 0])
    if any(ours[name] != theirs[name] for name in ours.keys() & theirs.keys()):
        return False
    own, others = set().union(*ours.values()), set().union(*theirs.values())
    only = sorted(own - others)
    for first, last in others - own:  # one may lie inside another, as a closure does
        at = bisect.bisect(only, (first, last))
        if any(
            a < first < b < last or first < a < last < b for a, b in only[max(at - 1, 0) : at + 1]
        ):
            return False
    return True


def _spans(file: FileCoverage) -> dict[str, set[tuple[int, int]]]:
    spans = defaultdict(set)
    for one in file.function_rows:
        spans[plain_name(one.symbol)].add((one.line, one.last_line))
    return spans


def carry_over(old: FileCoverage, old_text: bytes, new: FileCoverage, text: bytes) -> FileCoverage:
    """The counts of the old version's unchanged functions, on the lines that they have now."""
    old_lines, lines = old_text.splitlines(), text.splitlines()
    targets: defaultdict[tuple[str, bytes], list[Function]] = defaultdict(list)
    for one in new.function_rows:
        targets[plain_name(one.symbol), b"\n".join(lines[one.line - 1 : one.last_line])].append(one)
    moved, functions = np.zeros(len(old_lines) + 2, np.int64), []
    for one in old.function_rows:
        body = b"\n".join(old_lines[one.line - 1 : one.last_line])
        found = targets.get((plain_name(one.symbol), body), [])
        if one.has_run and body and len({target.line for target in found}) == 1:
            target = next((same for same in found if same.symbol == one.symbol), found[0])
            span = moved[one.line : min(one.last_line, len(old_lines)) + 1]
            span[:] = np.arange(len(span)) + target.line
            functions.append(target._replace(calls=one.calls, has_run=True))

    def move(rows: Rows, existing: Rows) -> Rows:
        rows = np.column_stack([moved.take(rows[:, 0], mode="clip"), rows[:, 1:]])
        keys = set(map(tuple, existing[:, :-1].tolist()))
        return add_up(rows[np.array([tuple(key) in keys for key in rows[:, :-1].tolist()], bool)])

    return FileCoverage(
        move(old.line_rows, new.line_rows),
        move(old.branch_rows, new.branch_rows),
        add_functions(functions),
        move(old.condition_rows, new.condition_rows),
        is_counted=old.is_counted or not functions,
    )
