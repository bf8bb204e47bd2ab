"""A snapshot's LLVM modules as .profdata, or as lines."""

import os
from collections.abc import Sequence

from shmprof.formats.lines import Lines, parse_lcov
from shmprof.formats.llvm import llvm_cov
from shmprof.formats.llvm.binaries import Binaries
from shmprof.formats.llvm.profdata import encode_profdata, needs_short_hashes
from shmprof.formats.llvm.profile import (
    VARIANT_IR,
    Module,
    Profile,
    describe_variant,
    merge_profiles,
)
from shmprof.formats.llvm.repair import repair_forks
from shmprof.formats.remarks import Remarks, some_of
from shmprof.profile.binary import Binary
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.manifest import INHERITED


def _modules(snapshot: Snapshot, remarks: Remarks) -> list[tuple[Series, Module]]:
    """A build that cannot be decoded is left out, unless all are like that."""
    modules, failures = [], []
    for series in snapshot.by_build():
        try:
            modules.append((series, Module(snapshot.manifests[series.layout.build])))
        except ShmprofError as error:
            cause = f"{series.source}, build {series.layout.build[:12]}: {error.cause}"
            failures.append(
                ShmprofError(cause, error.remedy or "Its manifest is damaged: forget it.")
            )
    if failures and not modules:
        raise failures[0]
    remarks.gaps += [f"left out: {failure}" for failure in failures]
    return modules


def _title(series: Series) -> str:
    return os.fsdecode(os.path.basename(series.paths[-1])) if series.paths else series.source.name


def _profile(series: Series, module: Module, binary: Binary | None, remarks: Remarks) -> Profile:
    own = module.profile(series.segments["counters"])
    if binary is None or INHERITED not in series.segments:
        return own
    repaired, names = repair_forks(binary, own, module.profile(series.segments[INHERITED]))
    remarks.notes.append(
        f"{_title(series)} forked, so line counts are estimates in the functions that were running "
        + (f"then, among them {some_of(map(os.fsdecode, names), 20)}" if names else "then")
    )
    return repaired


def export_profdata(snapshot: Snapshot, binaries: Sequence[str], remarks: Remarks) -> memoryview:
    modules = _modules(snapshot, remarks)
    _refuse_mixed_variants(snapshot, modules)
    finder = Binaries(binaries)
    profiles = []
    for series, module in modules:
        try:
            binary = None
            if INHERITED in series.segments and not (binary := finder.find(series, module)):
                raise finder.explain_missing(series, module)
            profiles.append(_profile(series, module, binary, remarks))
        except ShmprofError as error:
            profiles.append(_profile(series, module, None, remarks))
            remarks.notes.append(
                f"{_title(series)} forked, and lines of the functions that were running then may "
                f"wrap or show as not run. They cannot be repaired: {error}"
            )
    profile, clashes = merge_profiles(profiles)
    if clashes:
        remarks.gaps.append(
            f"different functions share a name and a hash, and only the first of each is kept: "
            f"{some_of(map(os.fsdecode, clashes))}. Export each program alone, with --name"
        )
    if profile.functions["sites"].any():
        remarks.notes.append(
            "value profiles (indirect call targets and memory operation sizes) are not collected, "
            "so their sites are empty"
        )
    all_recent = all(module.since_llvm_21 for _, module in modules)
    return encode_profdata(profile, all_recent and needs_short_hashes(profile))


def _refuse_mixed_variants(snapshot: Snapshot, modules: list[tuple[Series, Module]]) -> None:
    variant_of = {series.layout.build: module.variant for series, module in modules}
    if len(set(variant_of.values())) == 1:
        return
    names: dict[int, set[str]] = {}
    for series in snapshot.series:
        if series.layout.build in variant_of:
            names.setdefault(variant_of[series.layout.build], set()).add(series.source.name)
    by_name = sum(map(len, names.values())) == len(set().union(*names.values()))
    choices = []
    for variant, own_names in names.items():
        builds = (build[:12] for build, other in variant_of.items() if other == variant)
        selectors = (
            [f"--name {n}" for n in sorted(own_names)]
            if by_name
            else [f"--build {b}" for b in builds]
        )
        choices.append(f"{some_of(selectors)} for {describe_variant(variant)}")
    raise ShmprofError(
        "these counters are of different kinds, which one .profdata cannot hold",
        f"Select one kind: {'; '.join(choices)}.",
    )


def export_lines(snapshot: Snapshot, binaries: Sequence[str], remarks: Remarks) -> Lines:
    """
    Each binary is mapped with its own counts alone. In one merged profile, functions of different
    programs that have the same name and shape, such as `main`, would get each other's counts.
    """
    finder = Binaries(binaries)
    lines = Lines()
    missing = []
    modules = _modules(snapshot, remarks)
    for series, module in modules:
        if module.variant & VARIANT_IR:
            missing.append(
                ShmprofError(
                    f"{_title(series)} was built for PGO, which does not count source lines",
                    "Export it as profdata, or build it with --coverage.",
                )
            )
        elif binary := finder.find(series, module):
            profile = _profile(series, module, binary, remarks)
            parse_lcov(llvm_cov.export(binary, profile, "-format=lcov"), lines)
        else:
            missing.append(finder.explain_missing(series, module))
    if len(missing) == len(modules):
        raise missing[0]
    remarks.gaps += [f"left out: {error}" for error in missing]
    for binary in finder.never_run():
        parse_lcov(llvm_cov.export(binary, Profile.empty(), "-format=lcov"), lines)
    return lines
