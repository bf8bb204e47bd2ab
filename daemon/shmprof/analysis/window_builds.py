"""The builds that a snapshot's windows have: their source files, and their functions' counters."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from shmprof.languages.table import by_language
from shmprof.mapping.build_map import BuildMap
from shmprof.mapping.checkout import Checkout
from shmprof.mapping.finder import Finder
from shmprof.mapping.placing import Placing
from shmprof.mapping.rules import PathRules
from shmprof.profile.saved_window import Member
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.packed_map import SourceFile


class WindowBuilds:
    """
    `versions` has, for each path in the checkout or outside it, the builds of each of its texts.
    `unmapped` has the builds whose source files are not known, each with the reason.
    """

    def __init__(
        self, snapshot: Snapshot, finder: Finder, rules: PathRules, checkout: Checkout | None
    ) -> None:
        self._snapshot = snapshot
        rosters = dict.fromkeys(one.roster for one in snapshot.windows)
        members = {one.key.build: one for roster in rosters for one in roster.members}
        self.idle = {build: self._idle(member) for build, member in members.items()}
        self.versions: defaultdict[str, dict[SourceFile, set[str]]] = defaultdict(dict)
        self.unmapped: dict[str, str] = {}
        maps: list[BuildMap] = []
        for _, language in by_language(self.holding(self.idle.values()), finder):
            for one in language.maps():
                if not isinstance(one, BuildMap):
                    self.unmapped[one.series.layout.build] = str(one.error)
                elif one.series:
                    maps.append(one)
        maps.sort(key=lambda one: -one.since)
        for part, place in Placing(maps, rules, checkout).places.items():
            builds = self.versions[place].setdefault(part.file, set())
            builds.update(series.layout.build for series in part.map.series)

    def _idle(self, member: Member) -> Series:
        layout = self._snapshot.manifests[member.key.build].layout
        zeros = {name: np.zeros(length, np.uint64) for name, length in layout.lengths.items()}
        return Series(member.key.source, layout, zeros, member.since, paths=member.paths)

    def holding(self, series: Iterable[Series]) -> Snapshot:
        return replace(self._snapshot, series=tuple(series), windows=())

    @functools.cached_property
    def totals(self) -> dict[str, Series]:
        return {one.layout.build: one for one in self._snapshot.by_build()}

    def builds_with(self, paths: Sequence[str]) -> set[str]:
        own = (self.versions.get(path, {}) for path in paths)
        return {build for versions in own for builds in versions.values() for build in builds}
