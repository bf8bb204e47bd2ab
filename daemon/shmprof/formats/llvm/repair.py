"""
Repairing the functions that were running at a fork.

Source coverage derives most lines by subtraction, and the lines before and after a fork share a
counter. A child leaves such a function without having entered it, so its lines can wrap below zero
or show as not run. No rule is exact there. With the parent's counts at the fork added, every line
that ran shows as run, at the price of counting the function's earlier work again. So only the
functions that need it get that view.
"""

import json
import os

import numpy as np
from numpy.typing import NDArray

from shmprof.formats.llvm import llvm_cov
from shmprof.formats.llvm.profile import Profile, counters_of
from shmprof.profile.binary import Binary

# llvm-cov's JSON stops at the largest signed number, and no real count comes near this.
_WRAPPED = 1 << 62


def repair_forks(binary: Binary, own: Profile, inherited: Profile) -> tuple[Profile, list[bytes]]:
    """Return the repaired profile and the names of the functions that now hold estimates."""
    own, inherited = own.packed(), inherited.packed()
    both = own.with_counters(own.counters + inherited.counters)
    keys = dict(zip(own.names.look_up(own.names.keys), own.names.keys.tolist(), strict=True))
    first, second = (_region_counts(binary, view, keys) for view in (own, both))
    wrapped = {key for key, counts in first.items() if max(counts, default=0) >= _WRAPPED}
    differing = {
        key
        for key, counts in first.items()
        if list(map(bool, counts)) != list(map(bool, second.get(key, counts)))
    }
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


def _region_counts(
    binary: Binary, profile: Profile, keys: dict[bytes, int]
) -> dict[int, list[int]]:
    output = llvm_cov.export(binary, profile, "-skip-expansions")
    counts: dict[int, list[int]] = {}
    for function in json.loads(output.decode(errors="surrogateescape"))["data"][0]["functions"]:
        # llvm-cov takes a static function's file off its name, if that is how the map spells it.
        name, file = os.fsencode(function["name"]), os.fsencode(function["filenames"][0])
        spellings = (file + b":" + name, file + b";" + name, name)
        if key := next((keys[spelling] for spelling in spellings if spelling in keys), None):
            found = counts.setdefault(key, [])
            found += [region[4] for region in function["regions"]]
            found += [count for branch in function["branches"] for count in branch[4:6]]
    return counts
