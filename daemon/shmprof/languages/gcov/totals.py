"""The counts of each object file, over all the builds that have it."""

import os
from dataclasses import dataclass

from shmprof.elf.gcc_binary import BY_CLANG
from shmprof.languages.gcov.module import objects_of
from shmprof.languages.gcov.objects import Object
from shmprof.languages.gcov.stock import NAME as STOCK
from shmprof.mapping.build_map import Unmapped
from shmprof.mapping.races import calls_under_way
from shmprof.mapping.remarks import unreadable
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError


@dataclass
class Total:
    """`series` are the builds that have the object, the newest first."""

    counts: Object
    series: list[Series]

    @property
    def build(self) -> str:
        return self.series[0].layout.build

    @property
    def is_stock(self) -> bool:
        return self.series[0].source.name == STOCK

    @property
    def under_way(self) -> int:
        return sum(map(calls_under_way, self.series))


def _is_same_file(one: Object, known: Object, is_stock: bool) -> bool:
    """clang's stamps do not tell small objects apart, so there a stock file's path has to."""
    if is_stock and one.version & BY_CLANG:
        return one.path.endswith(os.path.normpath(known.path))
    return is_stock or one.path == known.path


def add_up(snapshot: Snapshot) -> tuple[list[Total], list[Unmapped]]:
    """The newest build's come first. A stock file joins its object, wherever it lies."""
    groups: dict[tuple[object, ...], list[Total]] = {}
    failures = []
    builds = snapshot.by_build()
    for series in sorted(builds, key=lambda one: (one.source.name == STOCK, -one.since)):
        is_stock = series.source.name == STOCK
        try:
            objects = list(objects_of(snapshot.manifests[series.layout.build], series))
        except ShmprofError as error:
            failures.append(Unmapped(series, unreadable(series, error)))
            continue
        for one in objects:
            group = groups.setdefault(one.compilation, [])
            same = (total for total in group if _is_same_file(one, total.counts, is_stock))
            if total := next((total for total in same if total.counts.agrees_with(one)), None):
                total.counts += one
                total.series.append(series)
            else:
                group.append(Total(one, [series]))
    return [total for group in groups.values() for total in group], failures
