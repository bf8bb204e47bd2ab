"""A snapshot's LLVM modules as .profdata, or as lines."""

import os
from collections.abc import Sequence

import numpy as np

from shmprof.formats.lines import Lines, PathRules, parse_lcov
from shmprof.formats.llvm import llvm_cov, variants
from shmprof.formats.llvm.catalogue import Catalogue
from shmprof.formats.llvm.module import BITMAP, COUNTERS, Module
from shmprof.formats.llvm.profdata import encode_profdata, needs_short_hashes
from shmprof.formats.llvm.profile import Profile, merge_profiles
from shmprof.formats.llvm.repair import repair_forks
from shmprof.formats.remarks import Remarks, some_of, title_of, unreadable
from shmprof.profile import values
from shmprof.profile.binary import COVERAGE_MAP, Binary
from shmprof.profile.progress import tracked
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.manifest import INHERITED

Modules = list[tuple[Series, Module]]


def _modules(snapshot: Snapshot, catalogue: Catalogue, remarks: Remarks) -> Modules:
    """A build that cannot be decoded is left out, unless all are like that."""
    modules, failures = [], []
    for series in snapshot.by_build():
        try:
            modules.append((series, catalogue.module(series)))
        except ShmprofError as error:
            failures.append(unreadable(series, error))
    if failures and not modules:
        raise failures[0]
    remarks.gaps += [f"left out: {failure}" for failure in failures]
    return modules


def _repaired(
    snapshot: Snapshot, series: Series, own: Profile, binary: Binary, remarks: Remarks
) -> Profile:
    if INHERITED not in series.segments:
        return own
    if snapshot.started_at:  # the counts at a fork are a lifetime's, and no use for a period
        remarks.notes.append(
            f"{title_of(series)} forked, so lines of the functions that were running then "
            "may show as not run"
        )
        return own
    at_forks = own.with_counters(series.segments[INHERITED][: series.layout.lengths[COUNTERS]])
    repaired, names = repair_forks(binary, own, at_forks)
    remarks.notes.append(
        f"{title_of(series)} forked, so line counts are estimates in the functions that were "
        + "running then"
        + (f", among them {some_of(map(os.fsdecode, names), 20)}" if names else "")
    )
    return repaired


def export_profdata(snapshot: Snapshot, binaries: Sequence[str], remarks: Remarks) -> memoryview:
    catalogue = Catalogue(snapshot, binaries)
    modules = _modules(snapshot, catalogue, remarks)
    _refuse_mixed_kinds(snapshot, modules)
    profiles = []
    for series, module in modules:
        profile = catalogue.profile(series)
        try:
            if INHERITED in series.segments:
                binary = catalogue.binaries.find(series, COVERAGE_MAP, module.names_section)
                profile = _repaired(snapshot, series, profile, binary, remarks)
        except ShmprofError as error:
            remarks.notes.append(
                f"{title_of(series)} forked, and lines of the functions that were running then may "
                f"wrap or show as not run. They cannot be repaired: {error}"
            )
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


def export_lines(
    snapshot: Snapshot, binaries: Sequence[str], rules: PathRules, remarks: Remarks
) -> Lines:
    """
    Each binary is mapped with its own counts alone. In one merged profile, functions of different
    programs that have the same name and shape, such as `main`, would get each other's counts.
    """
    catalogue = Catalogue(snapshot, binaries)
    found: dict[str, tuple[Binary, list[Profile]]] = {}
    missing = []
    for series, module in _modules(snapshot, catalogue, remarks):
        try:
            if module.variant & variants.IR:
                raise ShmprofError(
                    f"{title_of(series)} was built for PGO, which does not count source lines",
                    "Export it as profdata, or build it with --coverage.",
                )
            binary = catalogue.binaries.find(series, COVERAGE_MAP, module.names_section)
        except ShmprofError as error:
            missing.append(error)
            continue
        profile = _repaired(snapshot, series, module.profile(series.segments), binary, remarks)
        found.setdefault(binary.build_id or binary.path, (binary, []))[1].append(profile)
    if not found:
        raise missing[0]
    remarks.gaps += [f"left out: {error}" for error in missing]
    lines = Lines()
    known = {manifest.layout.build_id for manifest in snapshot.manifests.values()} - {""}
    unused = (binary for binary in catalogue.binaries.never_run() if binary.build_id not in known)
    never_run = ((binary, [Profile.empty()]) for binary in unused)
    for binary, profiles in tracked([*found.values(), *never_run], "Running llvm-cov"):
        parse_lcov(llvm_cov.export(binary, merge_profiles(profiles)[0], "-format=lcov"), lines)
    return lines
