"""A snapshot's LLVM modules as .profdata."""

import os

import numpy as np

from shmprof.languages.llvm import variants
from shmprof.languages.llvm.builds import Builds
from shmprof.languages.llvm.module import BITMAP, Module
from shmprof.languages.llvm.profdata import encode_profdata, needs_short_hashes
from shmprof.languages.llvm.profile import Profile, merge_profiles
from shmprof.mapping.races import calls_under_way, proven_race
from shmprof.mapping.remarks import LeftOut, Remarks, some_of, title_of, unreadable
from shmprof.profile import values
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.manifest import INHERITED

Modules = list[tuple[Series, Module]]


def _modules(snapshot: Snapshot, builds: Builds, remarks: Remarks) -> Modules:
    """A build that cannot be decoded is left out, unless all are like that."""
    modules, failures = [], []
    for series in snapshot.by_build():
        try:
            modules.append((series, builds.module(series)))
        except ShmprofError as error:
            failures.append(unreadable(series, error))
    if failures and not modules:
        raise failures[0]
    remarks.gaps += [LeftOut(failure) for failure in failures]
    return modules


def _mended(
    snapshot: Snapshot, builds: Builds, series: Series, remarks: Remarks, seek_races: bool
) -> Profile:
    """Both the repair of forks and the proof of a race need the build's map."""
    profile = builds.profile(series)
    has_forked, may_have_raced = INHERITED in series.segments, seek_races and series.racing_threads
    if not (has_forked or may_have_raced):
        return profile
    from shmprof.languages.llvm.lines import raced_files
    from shmprof.languages.llvm.repair import repair_series

    try:
        own = builds.map(series)
        mapping = own.decode()
        profile = repair_series(mapping, series, profile, bool(snapshot.started_at), remarks.notes)
        if may_have_raced and own.proves_races:
            raced = raced_files(mapping.count(profile), own.files, calls_under_way(series))
            remarks.gaps += [proven_race(raced)] if raced else []
    except ShmprofError as error:
        if has_forked:
            remarks.notes.append(
                f"{title_of(series)} forked, and lines of the functions that were running then may "
                f"wrap or show as not run. They cannot be repaired: {error}"
            )
    return profile


def export_profdata(
    snapshot: Snapshot, builds: Builds, remarks: Remarks, seek_races: bool
) -> memoryview:
    modules = _modules(snapshot, builds, remarks)
    _refuse_mixed_kinds(snapshot, modules)
    profiles = []
    for series, module in modules:
        profile = _mended(snapshot, builds, series, remarks, seek_races)
        if module.lacks_values and module.is_correlated:
            remarks.gaps.append(
                f"{title_of(series)} is built for correlation, where LLVM cannot count values, and "
                "crashes at its first value site. Build it with -mllvm -disable-vp"
            )
        elif module.lacks_values:
            remarks.gaps.append(
                f"{title_of(series)} has value sites that are allocated at run time, and those are "
                "empty. Build it without -vp-static-alloc=false"
            )
        profiles.append(profile)
    profile, clashes = merge_profiles(profiles)
    if clashes:
        remarks.gaps.append(
            f"different functions share a name and a hash, and only the first of each is kept: "
            f"{some_of(map(os.fsdecode, clashes))}. Export each program alone, with --name"
        )
    remarks.note_evictions(int(np.count_nonzero(profile.values[:, values.SCOPE] == values.ERROR)))
    may_be_recent = all(module.may_be_llvm_22 for _, module in modules)
    return encode_profdata(profile, may_be_recent and needs_short_hashes(profile))


def _kind_of(series: Series, module: Module) -> str:
    """MC/DC bitmaps changed their meaning in LLVM 19, and an index has room for one meaning."""
    is_old = BITMAP in series.segments and module.raw_version < 10
    return variants.describe(module.variant) + (", MC/DC from LLVM 18" if is_old else "")


def _refuse_mixed_kinds(snapshot: Snapshot, modules: Modules) -> None:
    kind_of = {series.layout.build: _kind_of(series, module) for series, module in modules}
    if len(set(kind_of.values())) == 1:
        return
    names: dict[str, set[str]] = {}
    for series in snapshot.series:
        if series.layout.build in kind_of:
            names.setdefault(kind_of[series.layout.build], set()).add(series.source.name)
    by_name = sum(map(len, names.values())) == len(set().union(*names.values()))
    choices = []
    for kind, own_names in names.items():
        builds = (build[:12] for build, other in kind_of.items() if other == kind)
        selectors = (
            [f"--name {n}" for n in sorted(own_names)]
            if by_name
            else [f"--build {b}" for b in builds]
        )
        choices.append(f"{some_of(selectors)} for {kind}")
    raise ShmprofError(
        "these counters are of different kinds, which one .profdata cannot hold",
        f"Select one kind: {'; '.join(choices)}.",
    )
