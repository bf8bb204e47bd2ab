"""When each function last ran, from the stamps of its counters. A time here is a stamp."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from shmprof.mapping.build_map import Part
from shmprof.mapping.coverage import FileCoverage, Function
from shmprof.mapping.identity import is_main, plain_name
from shmprof.mapping.listing import Functions, largest_cells
from shmprof.profile.arrays import Words
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot, stamps_of
from shmprof.profile.stamps import stamp_at
from shmprof.protocol.errors import ShmprofError


def last_runs(listed: Functions, series: Series, taken_at: float) -> Words:
    """By each function's number. It is 0 for one of which no part ran."""
    (names, counts), owners = listed.by_number(), listed.owners()
    stamps, bound = stamps_of(series, taken_at), stamp_at(taken_at, is_bound=True)
    timed = {name: own for name, own in owners.items() if name in stamps}
    times = largest_cells(timed, stamps, len(names))
    times[np.array(list(map(bool, counts)), bool) & (times == 0)] = bound
    # A mark is set once, so its code may have run at any time since.
    marks = {name: own for name, own in owners.items() if name not in stamps}
    times[largest_cells(marks, series.segments, len(names)) > 0] = bound
    if pairs := list(listed.inlined()):
        inlined, hosts = np.array(pairs).T
        np.maximum.at(times, inlined, times[hosts])
    if not (listed.file or listed.metric) and (series.until or times.any()):
        mains = [number for number, name in enumerate(names) if is_main(name)]
        times[mains] = max(int(times.max(initial=0)), stamp_at(series.until))
    return times


def hides_marks(listed: Functions, series: Series, snapshot: Snapshot) -> bool:
    """Whether its code can run unseen, since its marks may be among counts that are left out."""
    is_partial = series.blind_until or series.since < (snapshot.started_at or 0.0)
    return bool(is_partial) and listed.is_set_once(series.layout)


class _Build:
    """One build's functions with their times, by plain name."""

    def __init__(self, listed: Functions, series: Series, snapshot: Snapshot) -> None:
        self.hides_marks = hides_marks(listed, series, snapshot)
        times = last_runs(listed, series, snapshot.taken_at).tolist()
        self.by_name: dict[str, int] = {}
        self._differing: set[str] = set()  # the names of functions with different times
        for name, time in zip(map(plain_name, listed.by_number()[0]), times, strict=True):
            if (known := self.by_name.setdefault(name, time)) != time:
                self.by_name[name] = max(known, time)
                self._differing.add(name)
        self._locate, self._times = listed.locate, times

    @functools.cached_property
    def _by_place(self) -> dict[tuple[str, str], list[tuple[int, int]]]:
        """Reading the map is slow, so it waits for a name that does not tell."""
        places = defaultdict(list)
        with contextlib.suppress(ShmprofError):  # then a function has its namesakes' latest time
            for number, symbol, file, line in self._locate():
                if self.by_name.get(name := plain_name(symbol)):
                    places[file.path, name].append(
                        (line, 0 if number is None else self._times[number])
                    )
        return places

    def time_of(self, path: str, function: Function) -> int:
        """Where the map does not say which it is, one that ran gets its namesakes' latest time."""
        name = plain_name(function.symbol)
        latest = self.by_name.get(name, 0)
        if not latest or (function.has_run and name not in self._differing):
            return latest
        known = self._by_place.get((path, name), ())
        if own := [time for line, time in known if function.line <= line <= function.last_line]:
            return max(own)
        return latest if function.has_run else 0


class Timer:
    """Gives the functions of a snapshot's files their last runs. One thread may use it."""

    def __init__(self, snapshot: Snapshot, list_functions: Callable[[Series], Functions]) -> None:
        self._snapshot, self._list = snapshot, list_functions
        self.bound = stamp_at(snapshot.taken_at, is_bound=True)
        stamped = (
            replace(one, stamps=stamps_of(one, snapshot.taken_at)) for one in snapshot.series
        )
        totals = replace(snapshot, series=tuple(stamped)).by_build()
        self._totals = {one.layout.build: one for one in totals}
        self._build = functools.cache(self._read)
        self.hidden: list[Series] = []  # the builds whose marks may be missing

    def _read(self, build: str) -> _Build | None:
        series = self._totals[build]
        try:
            found = _Build(self._list(series), series, self._snapshot)
        except ShmprofError:
            return None  # what ran in it gets a bound
        self.hidden += [series] * found.hides_marks
        return found

    def timed(self, part: Part, file: FileCoverage) -> FileCoverage:
        builds = [self._build(one.layout.build) for one in part.map.series]
        rows = [self._timed(one, part.file.path, builds) for one in file.function_rows]
        return replace(file, function_rows=rows)

    def _timed(self, function: Function, path: str, builds: Sequence[_Build | None]) -> Function:
        time = 0
        for build in builds:
            if build.hides_marks if build else function.has_run:
                time = max(time, self.bound)
            elif build:
                time = max(time, build.time_of(path, function))
        time = time or self.bound * function.has_run
        return Function(*function[:5], time, function.head) if time else function

    def by_name(self, series: Series) -> Iterable[tuple[str, int]]:
        """For a build with no map: the symbols that ran, with their times. Raises ShmprofError."""
        total = self._totals[series.layout.build]
        listed = self._list(total)
        times = last_runs(listed, total, self._snapshot.taken_at).tolist()
        return [pair for pair in zip(listed.by_number()[0], times, strict=True) if pair[1]]
