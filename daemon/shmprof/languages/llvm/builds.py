"""A snapshot's LLVM builds, each decoded once. A value's target may be in any of them."""

import contextlib
from dataclasses import replace

import numpy as np

from shmprof.elf.binary import CORRELATED_RECORDS, COVERAGE_MAP, DEBUG_INFO
from shmprof.elf.record import read_maps
from shmprof.languages.llvm import variants
from shmprof.languages.llvm.binaries import check_given, find_binary, identity_of
from shmprof.languages.llvm.maps import BUILDS_KEPT, Map
from shmprof.languages.llvm.module import Described, Module
from shmprof.languages.llvm.names import Names
from shmprof.languages.llvm.profile import NAMED, Profile, site_kinds, sites_of
from shmprof.languages.llvm.records import CALL, SIZE, VTABLE, Record
from shmprof.mapping.finder import Finder
from shmprof.mapping.remarks import title_of
from shmprof.profile import values
from shmprof.profile.arrays import Indices, Words
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.profile.values import SCOPE, SITE, VALUE
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.manifest import VALUES

FORMAT = "llvm"
_ROWS_AT_A_TIME = 1 << 14  # few enough that they stay in a core's cache

# The last few modules, by their builds, for a reader that counts one program again and again.
_recent: dict[str, Module] = {}


class Builds:
    """Keeps each build's module and map once they are decoded. One thread may use it."""

    def __init__(self, snapshot: Snapshot, finder: Finder) -> None:
        check_given(finder)
        self._finder = finder
        self._maps: dict[str | bytes, Map] = {}
        self._manifests = snapshot.manifests
        self._modules: dict[str, Module] = {}
        self._by_scope = {
            values.scope_of(series.layout.build): series
            for series in snapshot.series
            if series.layout.format == FORMAT
        }

    def module(self, series: Series) -> Module:
        def correlate(variant: int, record: Record) -> Described:
            from shmprof.languages.llvm import correlation  # few builds need it

            if variant & variants.DEBUG_INFO:
                return correlation.from_debug_info(
                    find_binary(self._finder, series, DEBUG_INFO), record
                )
            binary = find_binary(self._finder, series, CORRELATED_RECORDS)
            return correlation.from_sections(binary, record)

        build = series.layout.build
        if build not in self._modules:
            module = _recent.pop(build, None) or Module(self._manifests[build], correlate)
            self._modules[build] = module
            if not module.is_correlated:  # else it depends on the finder
                _recent[build] = module
            for old in list(_recent)[:-BUILDS_KEPT]:
                _recent.pop(old, None)
        return self._modules[build]

    def map(self, series: Series) -> Map:
        """Builds of one binary, such as a daemon's and a stock file's, get the same object."""
        module = self.module(series)
        if module.variant & variants.IR:
            raise ShmprofError(
                f"{title_of(series)} was built for PGO, which does not count source lines",
                "Export it as profdata, or build it with --coverage.",
            )
        if not (packed := module.packed_map):
            binary = find_binary(self._finder, series, COVERAGE_MAP, module.names_section)
            packed = read_maps(binary)[0]
        key = packed or identity_of(binary)
        if key not in self._maps:
            self._maps[key] = Map.of_packed(packed) if packed else Map.of_binary(binary)
        return self._maps[key]

    def profile(self, series: Series) -> Profile:
        module = self.module(series)
        profile = module.profile(series.segments)
        if VALUES not in series.segments:
            return profile
        return replace(profile, values=self._name_targets(series, module))

    def _name_targets(self, series: Series, module: Module) -> Words:
        kinds, sites = np.full(series.layout.sites, -1), sites_of(module.functions)
        placed = sites < series.layout.sites
        kinds[sites[placed]] = site_kinds(module.functions["sites"])[placed]
        rows = series.segments[VALUES]
        rows = rows.compress((kinds >= 0)[rows[:, SITE]], axis=0)
        for first in range(0, len(rows), _ROWS_AT_A_TIME):
            self._name_rows(rows[first : first + _ROWS_AT_A_TIME], kinds, module)
        return values.tidy_table(rows)

    def _name_rows(self, rows: Words, kind_of_site: Indices, module: Module) -> None:
        kinds, scopes = kind_of_site[rows[:, SITE]], rows[:, SCOPE].copy()
        is_target = values.is_listed(rows) & (kinds != SIZE)
        names = np.zeros(len(rows), np.uint64)
        for scope in {values.OWN, *scopes[is_target & (scopes != values.OWN)].tolist()}:
            if owner := module if scope == values.OWN else self._module_of(scope):
                for kind, find in ((CALL, owner.function_at), (VTABLE, owner.vtable_at)):
                    chosen = is_target & (scopes == scope) & (kinds == kind)
                    names[chosen] = find(rows[chosen, VALUE])
        named, unknown = names != 0, is_target & (names == 0)
        np.copyto(rows[:, SCOPE], np.uint64(NAMED), where=named)
        np.copyto(rows[:, VALUE], names, where=named)
        rows[unknown, VALUE] ^= scopes[unknown] << np.uint64(32)
        rows[unknown, SCOPE] = values.UNKNOWN

    def _module_of(self, scope: int) -> Module | None:
        with contextlib.suppress(KeyError, ShmprofError):
            return self.module(self._by_scope[scope])
        return None

    def names(self) -> Names:
        """Of every function and vtable that a profile has named so far."""
        modules = self._modules.values()
        return Names.join([part for one in modules for part in (one.names, one.vtable_names)])
