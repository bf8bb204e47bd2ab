"""The windows that must run again after a change. In doubt, a window is affected."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shmprof.analysis.causes import Cause, Causes, find_causes
from shmprof.analysis.window_builds import WindowBuilds
from shmprof.formats.functions import list_functions
from shmprof.mapping.changes import Changes
from shmprof.mapping.finder import Finder
from shmprof.mapping.listing import Functions
from shmprof.mapping.rules import PathRules
from shmprof.profile.encoding import decode_words
from shmprof.profile.saved_window import Member, Roster, SavedWindow
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.fields import Fields
from shmprof.protocol.windows import Doubt

_DOUBTS: dict[str, str] = {
    Doubt.UNFINISHED: "they failed or did not finish",
    Doubt.UNMEASURED_CHILD: "they started a process without shmprof's environment",
}


@dataclass(frozen=True)
class Affected:
    """The names of windows, oldest first. `notes` say why any were chosen without proof."""

    names: list[str]
    unaffected: list[str]
    notes: list[str]


def find_affected(
    snapshot: Snapshot, changes: Changes, rules: PathRules, finder: Finder
) -> Affected:
    """The globs of `rules` say which changed files count."""
    if not any(one.window.serves is None for one in snapshot.windows):
        raise ShmprofError(
            "there are no stopped windows, so nothing says what any test runs",
            "Run the tests with `pytest --shmprof` or each under `shmprof window run`. A file has "
            "windows only if `shmprof snapshot --windows` or pytest wrote it.",
        )
    builds = WindowBuilds(snapshot, finder, rules, changes.checkout)
    windows = [one.window for one in snapshot.windows]
    states = dict.fromkeys((one.commit, one.edits) for one in windows if one.commit is not None)
    causes = find_causes(builds, changes, rules, states)
    choice = _Choice(snapshot.windows)
    if causes.functions:
        _Functions(snapshot, builds, causes, finder).choose(choice)
    for cause in causes.wide:
        choice.add(cause.text, _reached(cause, snapshot.windows))
    if causes.wide or causes.functions:
        for reason, window in _blind(snapshot.windows, builds):
            choice.add(reason, [window])
    failed = [
        one for one in snapshot.windows if one.window.doubt == Doubt.UNFINISHED and one.window.run
    ]
    choice.add(_DOUBTS[Doubt.UNFINISHED], failed)  # a runner says that only of a real failure
    return choice.finish(causes.notes)


class _Choice:
    """Owns the windows that are chosen so far, by reason. A window that ran a change needs none."""

    def __init__(self, windows: Sequence[SavedWindow]) -> None:
        self._tests = [one.window for one in windows if one.window.serves is None]
        self._by_reason: defaultdict[str, set[str]] = defaultdict(set)
        self._served = functools.cache(self._find_served)

    def _find_served(self, run: str | None, prefix: str) -> list[str]:
        return [one.name for one in self._tests if one.run == run and one.name.startswith(prefix)]

    def add(self, reason: str, windows: Sequence[SavedWindow]) -> None:
        for one in (saved.window for saved in windows):
            if one.serves is None:
                self._by_reason[reason].add(one.name)
            else:
                what = one.name.partition(": ")[2]
                why = reason or f"changed code ran in a set-up that tests share ({what})"
                self._by_reason[why].update(self._served(one.run, one.serves))

    def finish(self, notes: list[str]) -> Affected:
        names = dict.fromkeys(one.name for one in self._tests)
        chosen = set().union(*self._by_reason.values())
        said = [
            f"{reason}, which selects {len(own)} of the {len(names)} windows"
            for reason, own in self._by_reason.items()
            if reason and own
        ]
        affected = [name for name in names if name in chosen]
        return Affected(affected, [name for name in names if name not in chosen], said + notes)


def _reached(cause: Cause, windows: Sequence[SavedWindow]) -> Sequence[SavedWindow]:
    if cause.state:
        own = [one for one in windows if (one.window.commit, one.window.edits) == cause.state]
        runs = {one.window.run for one in own} - {None}
        windows = [*own, *(one for one in windows if one.window.run in runs)]
    builds = cause.builds
    has_any = functools.cache(lambda roster: builds is None or not builds.isdisjoint(roster.builds))
    if (path := cause.tests_in) is None:
        return [one for one in windows if has_any(one.roster)]
    return [
        one
        for one in windows
        if one.window.serves is None
        and (
            (path.endswith(f"/{file}") if (file := one.window.file) else has_any(one.roster))
            or one.may_have_counted(builds or ())
        )
    ]


def _blind(
    windows: Sequence[SavedWindow], builds: WindowBuilds
) -> Iterator[tuple[str, SavedWindow]]:
    """The windows that cannot show that they did not run a change."""
    unmapped = functools.cache(lambda roster: builds.unmapped.keys() & roster.builds)
    for saved in windows:
        counted, losses = saved.head()
        if doubt := saved.window.doubt:
            yield _DOUBTS.get(doubt, doubt), saved
        elif losses:
            yield f"counts are missing ({losses[0].source}: {losses[0].kind})", saved
        elif not counted and saved.window.serves is None:
            yield "nothing was measured while they ran", saved
        for build in unmapped(saved.roster):
            yield builds.unmapped[build].rstrip("."), saved


class _Functions:
    """Finds the windows that ran a changed function, and adds wider causes where it cannot."""

    def __init__(
        self, snapshot: Snapshot, builds: WindowBuilds, causes: Causes, finder: Finder
    ) -> None:
        self._snapshot, self._builds, self._causes = snapshot, builds, causes
        self._counted: defaultdict[str, list[tuple[SavedWindow, Fields]]] = defaultdict(list)
        for saved in snapshot.windows:
            if saved.may_have_counted(causes.functions):
                for item in saved.counted(causes.functions):
                    self._counted[item.get("build", str)].append((saved, item))
        series = [builds.totals.get(build, builds.idle[build]) for build in causes.functions]
        listings = list_functions(builds.holding(series), finder.given)
        self._listed = list(zip(series, listings, strict=True))

    def choose(self, choice: _Choice) -> None:
        for series, listed in self._listed:
            build, numbers = series.layout.build, self._changed_numbers(series, listed)
            for segment, owners in listed.owners().items() if numbers else ():
                cells = np.flatnonzero(np.isin(owners, numbers))
                in_windows = np.zeros(len(cells), np.uint64)
                ran = []
                length = series.layout.lengths[segment]
                for saved, item in self._counted[build]:
                    encoded = Fields(Fields(item.get("segments", dict)).get(segment, dict))
                    if (counts := decode_words(encoded, length)[cells]).any():
                        in_windows += counts
                        ran.append(saved)
                choice.add("", ran)
                name = min(name for name, _ in self._causes.functions[build].values())
                reason = f"changed code of {name} may be part of a server's start-up"
                choice.add(reason, list(self._served_after(build, ran)))
                if (series.segments[segment][cells] > in_windows).any():
                    reason = f"changed code of {name} also ran before or between the windows"
                    choice.add(reason, list(self._already_running(build)))

    @functools.cached_property
    def _in_order(self) -> list[tuple[SavedWindow, float]]:
        """The oldest first, each with the start of its run, or its own."""
        windows = sorted(self._snapshot.windows, key=lambda one: one.window.started_at)
        starts = {one.window.run: one.window.started_at for one in reversed(windows)}
        return [
            (one, starts[one.window.run] if one.window.run else one.window.started_at)
            for one in windows
        ]

    def _processes_of(self, build: str) -> Iterator[tuple[SavedWindow, float, Member]]:
        @functools.cache
        def members(roster: Roster) -> list[Member]:
            return [one for one in roster.members if one.key.build == build]

        for saved, start in self._in_order:
            yield from ((saved, start, member) for member in members(saved.roster))

    def _already_running(self, build: str) -> Iterator[SavedWindow]:
        """The windows for which this build was a server, whose start-up they all depend on."""
        return (saved for saved, start, one in self._processes_of(build) if one.since < start)

    def _served_after(self, build: str, ran: list[SavedWindow]) -> Iterator[SavedWindow]:
        """
        A server that a test or a fixture starts may still be starting during the first test. A
        runner's own files, which have no paths here, have set-up windows for that.
        """
        firsts: dict[Member, bool] = {}
        has_run = set(map(id, ran))
        periods = [(one.window.started_at, one.window.stopped_at or 0) for one in ran]
        # The window that it attached in may name an older process of its series in its place.
        ran_at = functools.cache(lambda time: any(low <= time <= high for low, high in periods))
        for saved, start, member in self._processes_of(build):
            if saved.window.serves is None and saved.window.tag and member.paths:
                is_older = member.since < saved.window.started_at
                if firsts.get(member) or (is_older and ran_at(member.since)):
                    yield saved
                firsts.setdefault(member, id(saved) in has_run and member.since >= start)

    def _changed_numbers(self, series: Series, listed: Functions) -> list[int]:
        build, changed = series.layout.build, self._causes.functions[series.layout.build]

        def widen(name: str, why: str) -> None:
            self._causes.wide.append(Cause(f"{name} has changed {why}", frozenset([build])))

        if listed.is_set_once(series.layout) or not listed.owners():
            widen(
                min(name for name, _ in changed.values()), "in a build that shows only first runs"
            )
            return []
        try:
            located = list(listed.locate())
        except ShmprofError:
            located = []
        numbers, inlined = set[int](), any(listed.inlined())
        for file, (name, spans) in changed.items():
            own = [
                one
                for one in located
                if one.file.digest == file.digest and one.file.path == file.path
            ]
            for lines in spans:
                inside = [one for one in own if one.line in lines]
                numbers.update(one.number for one in inside if one.number is not None)
                if not inside:
                    widen(name, "in code that has no counters")
                elif listed.may_inline or inlined:
                    widen(name, "in a function that GCC may have inlined (see -fno-early-inlining)")
        return list(numbers)
