"""Functions and their counters, in LLVM's own terms, and merging them as llvm-profdata does."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from shmprof.languages.llvm.names import Names
from shmprof.languages.llvm.records import VALUE_KINDS
from shmprof.profile import kernels, values
from shmprof.profile.arrays import Indices, Words, run_starts, spread, starts_of
from shmprof.profile.traces import Traces

Functions = NDArray[np.void]

FUNCTION = np.dtype(
    [
        ("name", "<u8"),
        ("hash", "<u8"),
        ("start", "<i8"),
        ("length", "<i8"),
        ("first_site", "<i8"),
        ("bitmap_start", "<i4"),
        ("bitmap_length", "<i4"),
        ("sites", "<u2", VALUE_KINDS),
    ],
    align=True,
)

# The scope of a value that is the hash of a function's or a vtable's name.
NAMED = values.OWN


def site_counts(functions: Functions) -> Indices:
    calls, sizes, vtables = functions["sites"].T
    counts: Indices = calls.astype(np.int64) + sizes + vtables
    return counts


def sites_of(functions: Functions) -> Indices:
    return spread(functions["first_site"], site_counts(functions))


def site_kinds(sites: Indices) -> Indices:
    """From each function's number of sites by kind. These go with `sites_of`."""
    return np.repeat(np.tile(np.arange(VALUE_KINDS), len(sites)), sites.ravel())


def counters_of(functions: Functions) -> Indices:
    return spread(functions["start"], functions["length"])


def bitmap_of(functions: Functions) -> Indices:
    return spread(functions["bitmap_start"], functions["bitmap_length"].astype(np.int64))


@dataclass(frozen=True)
class Profile:
    """
    Each function has a range of `counters`, of `bitmap` bytes and of the sites in `values`. Several
    may share them. The steps of `traces` are the hashes of names.
    """

    variant: int
    functions: Functions
    counters: Words
    names: Names
    raw_version: int = 8
    bitmap: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    values: Words = field(default_factory=values.no_rows)
    traces: Traces = field(default_factory=lambda: Traces(0, {}))
    vtable_names: frozenset[bytes] = frozenset()

    @classmethod
    def empty(cls) -> "Profile":
        return cls(0, np.zeros(0, FUNCTION), np.zeros(0, np.uint64), Names.decode(b""))

    def with_counters(self, counters: Words) -> "Profile":
        return replace(self, counters=counters)

    def packed(self) -> "Profile":
        """The same, with each function's counters its own and following the last one's."""
        functions = self.functions.copy()
        counters = kernels.gather_ranges(self.counters, functions["start"], functions["length"])
        functions["start"] = starts_of(functions["length"])
        return replace(self, functions=functions, counters=counters)


def merge_profiles(profiles: Sequence[Profile]) -> tuple[Profile, list[bytes]]:
    """
    Add up functions with the same name and hash. Like llvm-profdata, leave out one whose shape
    differs from the first one's, and return the names of those. The result is in the order of the
    names' keys.
    """
    joined = _join(profiles)
    order = np.argsort(joined.functions["name"])
    functions = joined.functions.take(order)
    if len(run_starts(functions["name"])) == len(functions):
        return replace(joined, functions=functions), []

    functions = functions.take(np.lexsort((order, functions["hash"], functions["name"])))
    is_first = np.ones(len(functions), bool)
    is_first[1:] = (np.diff(functions["name"]) != 0) | (np.diff(functions["hash"]) != 0)
    firsts = functions.compress(is_first)
    firsts["start"] = starts_of(firsts["length"])
    firsts["bitmap_start"] = starts_of(firsts["bitmap_length"])
    firsts["first_site"] = starts_of(site_counts(firsts))

    targets = firsts.take(np.cumsum(is_first) - 1)
    fits = (targets["sites"] == functions["sites"]).all(axis=1)
    for size in ("length", "bitmap_length"):
        fits &= targets[size] == functions[size]
    sources, targets = functions.compress(fits), targets.compress(fits)
    counters = np.zeros(firsts["length"].sum(), np.uint64)
    np.add.at(counters, counters_of(targets), joined.counters[counters_of(sources)])
    bitmap = np.zeros(firsts["bitmap_length"].sum(), np.uint8)
    np.bitwise_or.at(bitmap, bitmap_of(targets), joined.bitmap[bitmap_of(sources)])
    table = values.make_table(
        values.move_sites(joined.values, sites_of(sources), sites_of(targets))
    )
    merged = replace(joined, functions=firsts, counters=counters, bitmap=bitmap, values=table)
    return merged, sorted(set(joined.names.look_up(functions["name"][~fits])))


def _join(profiles: Sequence[Profile]) -> Profile:
    if len(profiles) == 1:
        return profiles[0]
    functions = np.concatenate([profile.functions for profile in profiles])
    table = np.concatenate([profile.values for profile in profiles])
    site_ends = [one.functions["first_site"] + site_counts(one.functions) for one in profiles]
    sites = [int(ends.max(initial=0)) for ends in site_ends]

    def shifts(sizes: list[int], times: list[int]) -> Indices:
        return np.repeat(starts_of(np.array(sizes)), times)

    each = [len(profile.functions) for profile in profiles]
    functions["start"] += shifts([len(profile.counters) for profile in profiles], each)
    functions["bitmap_start"] += shifts([len(profile.bitmap) for profile in profiles], each)
    functions["first_site"] += shifts(sites, each)
    table[:, values.SITE] += shifts(sites, [len(one.values) for one in profiles]).astype(np.uint64)
    return Profile(
        profiles[0].variant,
        functions,
        np.concatenate([profile.counters for profile in profiles]),
        Names.join([profile.names for profile in profiles]),
        max(profile.raw_version for profile in profiles),
        np.concatenate([profile.bitmap for profile in profiles]),
        table,
        sum((profile.traces for profile in profiles), Traces(0, {})),
        frozenset().union(*(profile.vtable_names for profile in profiles)),
    )
