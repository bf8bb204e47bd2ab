"""
A reading that keeps up with later snapshots of the same programs.

Finding and judging the source files happens once. After that, the difference between two snapshots
says which files of which maps have run, and only those are counted again. They are counted from
the whole of the later snapshot, so the counts are those that a new reading would have. What only a
new reading can get right, such as a remark on all programs, is noticed and left to one.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shmprof.formats.coverage import Reading, read_coverage
from shmprof.formats.periods import Periods, maps_of, touched_in
from shmprof.languages.table import by_language
from shmprof.mapping.build_map import BuildMap, Texts
from shmprof.mapping.coverage import FileCoverage, Function
from shmprof.mapping.finder import Finder
from shmprof.mapping.remarks import Remarks
from shmprof.mapping.rules import PathRules
from shmprof.profile.arrays import Indices
from shmprof.profile.difference import subtract
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.profile.stamps import stamp_at


class Run(NamedTuple):
    """What has just run in one file. Each function has its new calls, which marks do not count."""

    lines: Indices
    functions: list[tuple[Function, int]]


def shape_of(snapshot: Snapshot) -> Hashable:
    """Snapshots of one shape have the same series, and none was forgotten in between."""
    is_whole = snapshot.started_at is None  # a window's epochs differ at each request
    series = [(one.key, one.epoch * is_whole, one.racing_threads > 0) for one in snapshot.series]
    return snapshot.started_at, tuple(series), tuple(map(str, snapshot.losses))


class Following:
    """
    `files` has the counts of the latest `snapshot`. With `lacks_remarks`, a new reading may have
    more to say of them than `reading` has. One thread may use it.
    """

    def __init__(self, snapshot: Snapshot, finder: Finder, rules: PathRules) -> None:
        self.snapshot, self._finder = snapshot, finder
        self.reading: Reading = read_coverage(snapshot, finder, rules, with_past=True)
        self.files, self.lacks_remarks = dict(self.reading.coverage), False
        self._ahead: dict[str, Snapshot] = {}  # for files of marks that were counted alone
        self._maps = _by_key(one for one in self.reading.selection.maps if one.series)
        self._paths: defaultdict[BuildMap, dict[int, str]] = defaultdict(dict)
        for choice in self.reading.selection.choices:
            for part in choice.parts if choice.path in self.files else ():
                self._paths[part.map][part.number] = choice.path
        self._counted: defaultdict[BuildMap, dict[int, FileCoverage | None]] = defaultdict(dict)

    def advance(self, later: Snapshot, only: Set[str] | None = None) -> dict[str, Run] | None:
        """
        Takes a snapshot of the same shape, and returns the files that it has counted again. After
        None it is of no more use, and that snapshot needs a new reading. With `only`, all other
        files and `snapshot` stay behind, and the next call without it catches up.
        """
        pairs = zip(later.series, self.snapshot.series, strict=True)
        moved = {new.layout.build for new, old in pairs if _differ(new, old)}
        builds = {
            series.layout.build
            for one in self._maps.values()
            if any(series.layout.build in moved for series in one.series)
            for series in one.series
        }
        now = _narrowed(later, builds)
        period = _since(now, self.snapshot)
        languages = [language for _, language in by_language(now, self._finder)]
        newer = _by_key(one for own in languages for one in own.maps() if isinstance(one, BuildMap))
        for own in languages:  # the files are chosen already, but the settings also exclude lines
            own.conventions(replace(self.reading.selection.rules, conventions=False))
        stale: dict[BuildMap, tuple[BuildMap, set[int]]] = {}
        for key, one in _by_key(maps_of(period, self._finder)).items():
            if (first := self._maps.get(key)) and key in newer:
                stale[first] = newer[key], self._paths[first].keys() & touched_in(one)

        def count(one: BuildMap, texts: Texts) -> dict[int, FileCoverage]:
            known, (latest, touched) = self._counted[one], stale.get(one, (one, set()))
            if lacking := {n: text for n, text in texts.items() if n in touched or n not in known}:
                counted = latest.count(lacking)
                known |= {number: _detached(counted.get(number)) for number in lacking}
            return {n: file for n in texts if (file := known[n]) is not None}

        paths = {self._paths[one][at] for one, (_, touched) in stale.items() for at in touched}
        paths = paths if only is None else paths & only
        files = self.reading.assembly.again(paths, count) if paths else {}
        # Whether Python's files have branches depends on all of them, and not only on those here.
        if any(
            bool(len(one.branch_rows)) != bool(len(self.files[path].branch_rows))
            for path, one in files.items()
        ):
            return None
        found, said = Remarks(), self.reading.remarks
        for language in languages:
            language.complete(self.reading.selection, files, found)
        self.lacks_remarks |= not {*found.gaps, *found.notes} <= {*said.gaps, *said.notes}
        marked = {path for path, file in files.items() if not file.is_counted}
        lines = self._lines_run(marked - self._ahead.keys(), period)
        for path in marked & self._ahead.keys():
            lines |= self._lines_run({path}, _since(now, self._ahead[path]))
        runs, stamp = {}, stamp_at(later.taken_at)
        for path, file in files.items():
            runs[path] = run_between(self.files[path], file, lines.get(path))
            self.files[path] = _timed(file, self.files[path], runs[path], stamp)
        if only is None:
            self.snapshot, self._ahead = later, {}
        else:
            self._ahead |= dict.fromkeys(marked, later)
        return runs

    def _lines_run(self, paths: Set[str], period: Snapshot) -> dict[str, Indices]:
        return Periods(self.reading, self._finder, paths).lines_run(period) if paths else {}


def run_between(old: FileCoverage, new: FileCoverage, lines: Indices | None = None) -> Run:
    """`lines` are those that ran, where the counts cannot tell."""
    if lines is None:
        numbers, counts = new.line_rows.T
        earlier = np.append(old.line_rows, [[0, 0]], axis=0)
        found = earlier[old.line_rows[:, 0].searchsorted(numbers)]
        lines = numbers[counts > found[:, 1] * (found[:, 0] == numbers)]
    calls = {one[:2]: one.calls for one in old.function_rows if one.calls}
    ran = [one for one in new.function_rows if one.has_run]
    starts = lines.searchsorted([one.line for one in ran])
    has_lines = (lines.searchsorted([one.last_line + 1 for one in ran]) > starts).tolist()
    more = (max(one.calls - calls.get(one[:2], 0), 0) for one in ran)
    functions = zip(ran, more, has_lines, strict=True)
    return Run(lines, [(one, added) for one, added, has in functions if added or has])


def _timed(new: FileCoverage, old: FileCoverage, run: Run, stamp: int) -> FileCoverage:
    """A function that has run stays so, since it may have been inlined into code that is idle."""
    known = {one[:2]: (one.has_run, one.last_run) for one in old.function_rows if one.last_run}
    known |= {one[:2]: (True, stamp) for one, _ in run.functions}
    rows = [
        Function(*one[:4], one.has_run or own[0], own[1], one.head)
        if (own := known.get(one[:2]))
        else one
        for one in new.function_rows
    ]
    return replace(new, function_rows=rows)


def _detached(file: FileCoverage | None) -> FileCoverage | None:
    """Its tables may be views, which would keep those of all files of each count in memory."""
    tables = ("line_rows", "branch_rows", "condition_rows", "arm_rows")
    return file and replace(file, **{name: getattr(file, name).copy() for name in tables})


def _differ(one: Series, other: Series) -> bool:
    pairs = ((words, other.segments.get(name, ())) for name, words in one.segments.items())
    return not all(np.array_equal(*pair) for pair in pairs)


def _narrowed(snapshot: Snapshot, builds: set[str]) -> Snapshot:
    """Without stamps and epochs, so that any two can be subtracted."""
    own = (one for one in snapshot.series if one.layout.build in builds)
    return replace(snapshot, series=tuple(replace(one, epoch=0, stamps=None) for one in own))


def _since(now: Snapshot, earlier: Snapshot) -> Snapshot:
    before = _narrowed(earlier, {one.layout.build for one in now.series})
    return subtract(now, replace(before, taken_at=min(before.taken_at, now.taken_at)))


def _by_key(maps: Iterable[BuildMap]) -> Mapping[Hashable, BuildMap]:
    """A map has the same key in all snapshots. A build can have one source compiled twice."""
    seen, keyed = Counter[Hashable](), dict[Hashable, BuildMap]()
    for one in maps:
        key = tuple(one.files), frozenset(series.layout.build for series in one.series)
        seen[key] += 1
        keyed[key, seen[key]] = one
    return keyed
