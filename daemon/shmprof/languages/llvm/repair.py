"""
Repairing the functions that were running at a fork.

Source coverage derives most lines by subtraction, and the lines before and after a fork share a
counter. A child leaves such a function without having entered it, so its lines can wrap below zero
or show as not run. No rule is exact there. With the parent's counts at the fork added, every line
that ran shows as run, at the price of counting the function's earlier work again. So only the
functions that need it get that view.
"""

import os

import numpy as np
from numpy.typing import NDArray

from shmprof.languages.llvm.lines import below_zero
from shmprof.languages.llvm.module import COUNTERS
from shmprof.languages.llvm.profile import Profile, counters_of
from shmprof.languages.llvm.ranges import Mapping
from shmprof.mapping.remarks import some_of, title_of
from shmprof.profile.series import Series
from shmprof.protocol.manifest import INHERITED


def repair_series(
    mapping: Mapping, series: Series, own: Profile, is_period: bool, notes: list[str]
) -> Profile:
    if INHERITED not in series.segments:
        return own
    if is_period:  # the counts at a fork are a lifetime's, and no use for a period
        notes.append(
            f"{title_of(series)} forked, so lines of the functions that were running then "
            "may show as not run"
        )
        return own
    at_forks = own.with_counters(series.segments[INHERITED][: series.layout.lengths[COUNTERS]])
    repaired, names = _repair(mapping, own.packed(), at_forks.packed())
    notes.append(
        f"{title_of(series)} forked, so line counts are estimates in the functions that were "
        + "running then"
        + (f", among them {some_of(map(os.fsdecode, names), 20)}" if names else "")
    )
    return repaired


def _repair(mapping: Mapping, own: Profile, inherited: Profile) -> tuple[Profile, list[bytes]]:
    """Return the repaired profile and the names of the functions that now hold estimates."""
    both = own.with_counters(own.counters + inherited.counters)
    first, second = mapping.count(own), mapping.count(both)
    wrapped = set(first.names[below_zero(first, 0, "function")].tolist())
    ranges = (first.ranges["count"] != 0) != (second.ranges["count"] != 0)
    arms = (first.branches["counts"] != 0) != (second.branches["counts"] != 0)
    owners = [first.ranges["function"][ranges], first.branches["function"][arms.any(axis=1)]]
    differing = set(first.names[np.concatenate(owners)].tolist())
    # Where a counter is in the inherited counts alone, its work was left out on purpose: it was
    # forgotten, or is another region's. A difference there is no fault.
    differing -= _functions_with(own, (inherited.counters != 0) & (own.counters == 0))
    repaired = (wrapped | differing) & _functions_with(own, inherited.counters != 0)

    chosen = own.functions[np.isin(own.functions["name"], np.array(list(repaired), np.uint64))]
    counters = own.counters.copy()
    indices = counters_of(chosen)
    counters[indices] = both.counters[indices]
    return own.with_counters(counters), sorted(set(own.names.look_up(chosen["name"])))


def _functions_with(profile: Profile, flagged: NDArray[np.bool_]) -> set[int]:
    """The names of the functions that have any of the flagged counters."""
    functions = profile.functions
    return set(functions["name"][np.logical_or.reduceat(flagged, functions["start"])].tolist())
