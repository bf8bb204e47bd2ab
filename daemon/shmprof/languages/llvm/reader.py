"""Counters from clang and rustc, behind the interface of a language."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from shmprof.elf.binary import COVERAGE_MAP, Binary
from shmprof.languages.base import Language, MapCheck
from shmprof.languages.llvm import variants
from shmprof.languages.llvm.binaries import identity_of, mapped_binaries
from shmprof.languages.llvm.builds import Builds
from shmprof.languages.llvm.export import export_profdata
from shmprof.languages.llvm.functions import list_functions
from shmprof.languages.llvm.lines import count_files, raced_files
from shmprof.languages.llvm.maps import Map, profile_of_no_run
from shmprof.languages.llvm.profile import Profile, merge_profiles
from shmprof.languages.llvm.profraw import read_profraw
from shmprof.languages.llvm.repair import repair_series
from shmprof.mapping.build_map import BuildMap, Release, Texts, Unmapped
from shmprof.mapping.coverage import FileCoverage
from shmprof.mapping.demangling import display_name
from shmprof.mapping.finder import Finder
from shmprof.mapping.listing import Functions
from shmprof.mapping.races import calls_under_way, proven_race
from shmprof.mapping.remarks import Caution, Remarks, some_of, unreadable
from shmprof.mapping.rules import PathRules
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import MalformedError, ShmprofError, VersionError

if TYPE_CHECKING:
    from shmprof.mapping.selection import Selection


class Reader(Language):
    title = "LLVM"

    def __init__(self, snapshot: Snapshot, finder: Finder) -> None:
        super().__init__(snapshot, finder)
        self._builds = Builds(snapshot, finder)
        self._notes: list[str] = []
        self._raced: list[str] = []
        self._clashes: set[bytes] = set()

    def functions(self, series: Series) -> Functions:
        return list_functions(self._builds, series)

    def export(self, rules: PathRules, remarks: Remarks, seek_races: bool) -> memoryview:
        return export_profdata(self.snapshot, self._builds, remarks, seek_races)

    @staticmethod
    def read_stock(data: bytes, status: os.stat_result, path: str) -> Snapshot:
        return read_profraw(data, status)

    def maps(self) -> Iterator[BuildMap | Unmapped]:
        """
        Each binary is mapped with its own counts alone. In one merged profile, functions of
        different programs with the same name and shape, such as `main`, would get each other's.
        """
        groups: defaultdict[Map, list[Series]] = defaultdict(list)
        known: set[str | bytes] = {one.layout.build_id for one in self.snapshot.manifests.values()}
        for series in self.snapshot.by_build():
            module = None
            try:
                module = self._builds.module(series)
                known.add(module.names_section)
                groups[self._builds.map(series)].append(series)
            except ShmprofError as error:
                is_damaged = not module or isinstance(error, MalformedError | VersionError)
                is_for_pgo = bool(module and module.variant & variants.IR)
                yield Unmapped(
                    series, unreadable(series, error) if is_damaged else error, is_for_pgo
                )
        for own, group in groups.items():
            count, names = (
                functools.partial(self._count, own, group),
                self._builds.module(group[0]).names,
            )
            releases = list(map(Release.of, group))
            touched = functools.partial(self._touched, own, group)
            yield BuildMap(group, releases, own.files, count, names.decode_all, touched=touched)
        for binary in mapped_binaries(self.finder):
            if identity_of(binary) not in known:
                own, profile = Map.of_binary(binary), profile_of_no_run(binary)
                count = functools.partial(_count_no_run, own, profile)
                releases = [Release.never_run(binary.path)]
                yield BuildMap([], releases, own.files, count, profile.names.decode_all)

    def _touched(self, own: Map, group: list[Series]) -> set[int]:
        profiles = [self._builds.module(one).profile(one.segments) for one in group]
        counted = own.decode().count(merge_profiles(profiles)[0], only_if_run=True)
        return set(counted.ranges["file"].tolist())

    def _count(self, own: Map, group: list[Series], texts: Texts) -> dict[int, FileCoverage]:
        mapping, is_period, profiles = own.decode(), bool(self.snapshot.started_at), []
        for series in group:
            profile = self._builds.module(series).profile(series.segments)
            profiles.append(repair_series(mapping, series, profile, is_period, self._notes))
        counted = mapping.count(merge_profiles(profiles)[0])
        self._clashes.update(self._builds.module(group[0]).repeated_names())
        raced = raced_files(counted, own.files, sum(map(calls_under_way, group)))
        self._raced += raced if raced and own.proves_races else []
        return count_files(counted, own.files, texts)

    def complete(
        self, selection: "Selection", files: dict[str, FileCoverage], remarks: Remarks
    ) -> None:
        remarks.notes += dict.fromkeys(self._notes)
        if self._raced:
            raced, places = set(self._raced), selection.places.items()
            remarks.gaps.append(proven_race({at for part, at in places if part.file.path in raced}))
        if self._clashes:
            names = some_of(sorted(display_name(os.fsdecode(name)) for name in self._clashes))
            remarks.notes.append(
                Caution(
                    f"one binary has several functions called {names}, as with a weak function "
                    "that is overridden. LLVM maps only the first of each name, which may get the "
                    "others' counts"
                )
            )

    @staticmethod
    def examine(binary: Binary) -> MapCheck | None:
        if not binary.has_counters:
            return None
        if COVERAGE_MAP not in binary.sections:
            cause = "it has no coverage map, as in a PGO build, so there are no line counts"
            remedy = "Export it as profdata. For lines, build with `shmprof cc --coverage`."
            return MapCheck([], ShmprofError(cause, remedy))
        own = Map.of_binary(binary)
        own.decode().count(Profile.empty())
        return MapCheck(own.files)


def _count_no_run(own: Map, profile: Profile, texts: Texts) -> dict[int, FileCoverage]:
    return count_files(own.decode().count(profile), own.files, texts)
