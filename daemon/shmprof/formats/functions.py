"""Counts by function, whatever the language."""

import functools
import os
from dataclasses import dataclass

import numpy as np

from shmprof.formats.llvm.profile import VARIANT_IR, Module, describe_variant, merge_profiles
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable


@dataclass(frozen=True)
class Functions:
    """
    `counts` go with `names`. They are calls, or where the compiler does not count those (LLVM's IR
    counters lie on some edges only), the function's largest counter. `measure` says which.
    """

    kind: str
    measure: str
    names: list[str]
    counts: list[int]


def list_functions(snapshot: Snapshot) -> list[Functions]:
    """One for each series of the snapshot, in its order, with the highest counts first."""
    decode = functools.cache(lambda build: Module(snapshot.manifests[build]))
    listed = []
    for series in snapshot.series:
        try:
            profile = decode(series.layout.build).profile(series.segments["counters"])
        except ShmprofError as error:
            listed.append(Functions(f"unreadable ({printable(error.cause)})", "calls", [], []))
            continue
        profile = merge_profiles([profile])[0].packed()
        starts = profile.functions["start"]
        if profile.variant & VARIANT_IR and len(starts):
            measure, counts = "peak", np.maximum.reduceat(profile.counters, starts)
        else:
            measure, counts = "calls", profile.counters[starts]
        names = map(os.fsdecode, profile.names.look_up(profile.functions["name"]))
        pairs = sorted(
            zip(names, counts.tolist(), strict=True), key=lambda pair: (-pair[1], pair[0])
        )
        kind = describe_variant(profile.variant)
        listed.append(Functions(kind, measure, [n for n, _ in pairs], [c for _, c in pairs]))
    return listed
