"""An LLVM module's functions, for `show`."""

import functools
import os
from collections.abc import Sequence

import numpy as np

from shmprof.formats.listing import Functions, Site
from shmprof.formats.llvm import variants
from shmprof.formats.llvm.catalogue import Catalogue
from shmprof.formats.llvm.profile import NAMED, merge_profiles
from shmprof.profile import values
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError

_KINDS = ("call", "size", "vtable")


def list_functions(snapshot: Snapshot, binaries: Sequence[str]) -> list[Functions]:
    catalogue, listed = Catalogue(snapshot, binaries), []
    for series in snapshot.series:
        try:
            listed.append(_list(catalogue, series))
        except ShmprofError as error:
            listed.append(Functions.unreadable(error))
    return listed


def _list(catalogue: Catalogue, series: Series) -> Functions:
    profile = merge_profiles([catalogue.profile(series)])[0].packed()
    starts = profile.functions["start"]
    # IR counters lie on some edges only.
    if profile.variant & variants.IR and len(starts):
        measure, counts = "peak", np.maximum.reduceat(profile.counters, starts)
    else:
        measure, counts = "calls", profile.counters[starts]
    if profile.variant & variants.BYTES:
        measure, counts = "ran", np.minimum(counts, 1)
    site_of_row = profile.values[:, values.SITE].astype(np.int64)
    all_names = functools.cache(catalogue.names)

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
    return Functions.of(variants.describe(profile.variant), measure, names, counts.tolist(), sites)
