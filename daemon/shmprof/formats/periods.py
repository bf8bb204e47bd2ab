"""Which of a reading's lines ran in a part of its time, such as a window."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

import numpy as np

from shmprof.formats.coverage import Reading
from shmprof.languages.table import by_language
from shmprof.mapping.build_map import BuildMap
from shmprof.mapping.finder import Finder
from shmprof.profile.arrays import Indices
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError


def maps_of(snapshot: Snapshot, finder: Finder) -> Iterator[BuildMap]:
    """Those of its own builds that have one."""
    for _, language in by_language(snapshot, finder):
        yield from (one for one in language.maps() if isinstance(one, BuildMap) and one.series)


def touched_in(one: BuildMap) -> Iterable[int]:
    return one.touched() if one.touched else range(len(one.files))


class Periods:
    """It takes only counts that are of the very texts that the reading has, at these `paths`."""

    def __init__(self, reading: Reading, finder: Finder, paths: Container[str]) -> None:
        self._finder, self._coverage = finder, reading.coverage
        parts = [
            (choice.path, part)
            for choice in reading.selection.choices
            if choice.path in paths and choice.path in reading.coverage
            for part in choice.parts
            if part.file.digest == choice.file.digest
        ]
        self._places = {part.file: path for path, part in parts}
        self.builds = {series.layout.build for _, part in parts for series in part.map.series}
        self._shortcuts = {
            series.layout.build: (path, part.map.lines_run)
            for path, part in parts
            for series in part.map.series
            if part.map.lines_run
        }

    def lines_run(self, period: Snapshot) -> dict[str, Indices]:
        """A map that cannot be counted is passed over, since the reading has said so."""
        found: defaultdict[str, list[Indices]] = defaultdict(list)
        others = []
        for series in period.series:
            if series.layout.build in self._shortcuts:
                path, lines_run = self._shortcuts[series.layout.build]
                file = self._coverage[path]
                own = lines_run(series, file.text)
                kept = [line for line in own if line in file.lines or line in file.unknown]
                found[path].append(np.array(kept, np.int64))
            elif series.layout.build in self.builds and series.has_counted:
                others.append(series)
        for one in maps_of(replace(period, series=tuple(others)), self._finder):
            paths = {at: self._places.get(file, "") for at, file in enumerate(one.files)}
            try:
                texts = {n: self._coverage[paths[n]].text for n in touched_in(one) if paths.get(n)}
                counted = one.count(texts) if texts else {}
            except ShmprofError:
                continue
            for number in counted.keys() & texts.keys():
                lines, counts = counted[number].line_rows.T
                found[paths[number]].append(lines[counts > 0])
        ran = {path: np.unique(np.concatenate(own)) for path, own in found.items()}
        return {path: lines for path, lines in ran.items() if len(lines)}
