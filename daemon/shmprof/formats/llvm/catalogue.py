"""A snapshot's LLVM builds, each decoded once. A value's target may be in any of them."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shmprof.formats.llvm import correlation, variants
from shmprof.formats.llvm.binaries import Binaries
from shmprof.formats.llvm.module import Described, Module
from shmprof.formats.llvm.names import Names
from shmprof.formats.llvm.profile import NAMED, Profile, site_kinds, sites_of
from shmprof.formats.llvm.records import CALL, SIZE, VTABLE, Record
from shmprof.profile import values
from shmprof.profile.arrays import Words
from shmprof.profile.binary import CORRELATED_RECORDS, DEBUG_INFO
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.profile.values import SCOPE, SITE, VALUE
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.manifest import VALUES

FORMAT = "llvm"


class Catalogue:
    def __init__(self, snapshot: Snapshot, binaries: Sequence[str]) -> None:
        self.binaries = Binaries(binaries)
        self._manifests = snapshot.manifests
        self._modules: dict[str, Module] = {}
        self._by_scope = {
            values.scope_of(series.layout.build): series
            for series in snapshot.series
            if series.layout.format == FORMAT
        }

    def module(self, series: Series) -> Module:
        def correlate(variant: int, record: Record) -> Described:
            if variant & variants.DEBUG_INFO:
                return correlation.from_debug_info(self.binaries.find(series, DEBUG_INFO), record)
            return correlation.from_sections(self.binaries.find(series, CORRELATED_RECORDS), record)

        build = series.layout.build
        if build not in self._modules:
            self._modules[build] = Module(self._manifests[build], correlate)
        return self._modules[build]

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
        rows = rows.compress(kinds[rows[:, SITE]] >= 0, axis=0)
        kinds, scopes = kinds[rows[:, SITE]], rows[:, SCOPE].copy()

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
        return values.make_table(rows)

    def _module_of(self, scope: int) -> Module | None:
        with contextlib.suppress(KeyError, ShmprofError):
            return self.module(self._by_scope[scope])
        return None

    def names(self) -> Names:
        """Of every function and vtable that a profile has named so far."""
        modules = self._modules.values()
        return Names.join([part for one in modules for part in (one.names, one.vtable_names)])
