"""An LLVM module's functions, for `show` and for the fleet's tables."""

import functools
import os
from dataclasses import replace

import numpy as np

from shmprof.languages.llvm import variants
from shmprof.languages.llvm.builds import Builds
from shmprof.languages.llvm.module import COUNTERS
from shmprof.languages.llvm.profile import NAMED, Profile, counters_of, merge_profiles
from shmprof.languages.llvm.ranges import DECISION
from shmprof.mapping.listing import NOWHERE, Functions, Located, Site
from shmprof.profile import values
from shmprof.profile.arrays import Indices, run_starts
from shmprof.profile.series import Series

_KINDS = ("call", "size", "vtable")


def list_functions(builds: Builds, series: Series) -> Functions:
    profile = merge_profiles([builds.profile(series)])[0].packed()
    starts = profile.functions["start"]
    # IR counters lie on some edges only.
    if profile.variant & variants.IR and len(starts):
        measure, counts = "peak", np.maximum.reduceat(profile.counters, starts)
    else:
        measure, counts = "calls", profile.counters[starts]
    if profile.variant & variants.BYTES:
        measure, counts = "ran", np.minimum(counts, 1)
    site_of_row = profile.values[:, values.SITE].astype(np.int64)
    all_names = functools.cache(builds.names)

    def label(scope: int, value: int) -> str | int | None:
        if scope == NAMED:
            return os.fsdecode(all_names().look_up(np.array([value], np.uint64))[0])
        return value if scope == values.NUMBER else None

    def sites(at: int) -> list[Site]:
        if not len(site_of_row):
            return []
        function = profile.functions[at]
        by_kind = zip(_KINDS, function["sites"].tolist(), strict=True)
        own = [(kind, number + 1) for kind, count in by_kind for number in range(count)]
        bounds = np.searchsorted(site_of_row, function["first_site"] + np.arange(len(own) + 1))
        return [
            Site.of(kind, number, profile.values[start:end], label)
            for (kind, number), start, end in zip(own, bounds, bounds[1:], strict=False)
            if start < end
        ]

    names = [os.fsdecode(name) for name in profile.names.look_up(profile.functions["name"])]
    locate = functools.partial(_locate, builds, series, profile, names)
    kind = variants.describe(profile.variant)
    listed = Functions.of(kind, measure, names, counts.tolist(), sites, locate)
    listed = replace(listed, owners=functools.partial(_owners, builds, series, profile))
    if measure != "peak":
        return listed
    return replace(listed, counters=lambda: (names, profile.functions["length"], profile.counters))


def _owners(builds: Builds, series: Series, profile: Profile) -> dict[str, Indices]:
    """Records with the same name and hash are one function of the profile."""
    records = builds.module(series).functions
    numbers = {key: at for at, key in enumerate(profile.functions[["name", "hash"]].tolist())}
    own = np.array([numbers[key] for key in records[["name", "hash"]].tolist()], np.int64)
    cells = series.layout.lengths[COUNTERS] * (8 if profile.variant & variants.BYTES else 1)
    owners = np.full(cells, -1, np.int64)
    owners[counters_of(records)] = np.repeat(own, records["length"])
    return {COUNTERS: owners}


def _locate(builds: Builds, series: Series, profile: Profile, names: list[str]) -> list[Located]:
    """A function stands where its first range starts, as it does in a report."""
    if profile.variant & variants.IR or not builds.module(series).packed_map:
        return []
    own = builds.map(series)
    counted = own.decode().count(profile)
    code = np.flatnonzero(counted.ranges["kind"] != DECISION)
    firsts = counted.ranges[code[run_starts(counted.ranges["function"][code])]]
    is_named = profile.names.has(counted.names[firsts["function"]])
    firsts = firsts[is_named & (firsts["file"] < len(own.files))]
    numbers = {key: at for at, key in enumerate(profile.functions[["name", "hash"]].tolist())}
    columns = (
        counted.places[firsts["function"]][["name", "hash"]].tolist(),
        profile.names.look_up(counted.names[firsts["function"]]),
        firsts["file"].tolist(),
        (firsts["start"] >> 32).tolist(),
    )
    located = [
        Located(numbers.pop(key, None), os.fsdecode(name), own.files[file], line)
        for key, name, file, line in zip(*columns, strict=True)
    ]
    return located + [Located(number, names[number], NOWHERE, 0) for number in numbers.values()]
