"""A snapshot's counts by line, for all its languages together."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shmprof.languages.base import Language
from shmprof.languages.notes import remarks_on
from shmprof.languages.table import LANGUAGES, by_language
from shmprof.mapping.assembly import Assembly, DamagedMapsError
from shmprof.mapping.build_map import BuildMap, Release, Unmapped
from shmprof.mapping.conventions import StockTotal
from shmprof.mapping.coverage import Coverage
from shmprof.mapping.finder import Finder
from shmprof.mapping.last_runs import Timer
from shmprof.mapping.namesakes import Namesakes
from shmprof.mapping.remarks import (
    LeftOut,
    Remarks,
    nothing_to_export,
    some_of,
    title_of,
    unreadable,
)
from shmprof.mapping.rules import PathRules, none_left
from shmprof.mapping.selection import Selection
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.losses import LossKind
from shmprof.system.texts import is_within


class NoLinesError(ShmprofError):
    """None of the builds was made to count lines."""


@dataclass(frozen=True)
class Reading:
    """`assembly` knows what ran in other versions of the files, if that was asked for."""

    coverage: Coverage
    remarks: Remarks
    selection: Selection
    assembly: Assembly
    languages: list[Language]

    def stock_totals(self) -> dict[str, StockTotal]:
        """By the name of each tool's format."""
        totals = {one.snapshot.series[0].layout.format: one.stock_total() for one in self.languages}
        return {LANGUAGES[name].native: total for name, total in totals.items() if total}


def read_coverage(
    snapshot: Snapshot,
    finder: Finder,
    rules: PathRules,
    with_past: bool = False,
    for_current_builds: bool = False,
) -> Reading:
    """
    A build that cannot be mapped to lines is left out, unless all are like that. `with_past` gives
    each function its last run in any build. With `for_current_builds`, it is no gap that a replaced
    build has no lines.
    """
    languages = [language for _, language in by_language(snapshot, finder)]
    found = [one for language in languages for one in language.maps()]
    maps = [one for one in found if isinstance(one, BuildMap)]
    unmapped = [one for one in found if isinstance(one, Unmapped)]
    conventions = list(filter(None, (one.conventions(rules) for one in languages)))
    timer = _timer(snapshot, languages) if with_past else None
    while True:
        if unmapped and not any(one.series for one in maps):
            _, error, is_expected = min(
                unmapped, key=lambda one: (one.is_expected, -one.series.since)
            )
            raise NoLinesError(error.cause, error.remedy) if is_expected else error
        selection = Selection(maps, rules, conventions)
        try:
            assembly = Assembly(selection, timer)
            break
        except DamagedMapsError as damage:
            maps = [one for one in maps if one not in damage.errors]
            for one, error in damage.errors.items():
                if not one.series:
                    raise ShmprofError(f"{one.releases[0].name}: {error.cause}") from error
                unmapped.append(Unmapped(one.series[0], unreadable(one.series[0], error)))

    remarks, files = remarks_on(snapshot), assembly.files
    older = _replaced(unmapped, maps) if for_current_builds else []
    _explain_unmapped([one for one in unmapped if one not in older], remarks)
    for language in languages:
        language.complete(selection, files, remarks)
    assembly.add_past_of_unseen()
    if not files:
        raise _why_empty(selection, snapshot)
    assembly.explain(remarks)
    if timer:
        _join_runs(assembly, timer, unmapped, remarks)
    if wrapped := [path for path, file in files.items() if file.wrapped]:
        remarks.notes.append(
            f"{sum(files[path].wrapped for path in wrapped)} counts came out below zero, in "
            "functions that were running or that threads raced in, and are given as 0: "
            + some_of(wrapped)
        )
    coverage = Coverage(dict(sorted(files.items())), _root_of(files, selection))
    return Reading(coverage, remarks, selection, assembly, languages)


def _timer(snapshot: Snapshot, languages: Sequence[Language]) -> Timer:
    by_format = {one.snapshot.series[0].layout.format: one for one in languages}
    return Timer(snapshot, lambda series: by_format[series.layout.format].functions(series))


def _join_runs(
    assembly: Assembly, timer: Timer, unmapped: Sequence[Unmapped], remarks: Remarks
) -> None:
    namesakes = Namesakes((one.series for one in unmapped), timer)
    assembly.join_runs(namesakes, timer.bound)
    if namesakes.unreadable:
        remarks.blind_spots.append(
            f"a build of {some_of(sorted(namesakes.unreadable))} cannot be read whole, so a "
            "function that ran only there may be listed. `shmprof show` says why"
        )
    if timer.hidden:
        remarks.blind_spots.append(
            f"{some_of(sorted({one.source.name for one in timer.hidden}))} has marks that are set "
            "only once, and its earlier counts are not here. A file that has marked nothing since "
            "may be listed, however often it runs"
        )


def _replaced(unmapped: Sequence[Unmapped], maps: Sequence[BuildMap]) -> list[Unmapped]:
    newest: dict[str, float] = {}
    for one in sorted(maps, key=lambda one: one.since):
        newest |= {release.program: one.since for release in one.releases}
    return [
        one
        for one in unmapped
        if not one.is_expected and newest.get(Release.of(one.series).program, 0) > one.series.since
    ]


def _explain_unmapped(unmapped: Sequence[Unmapped], remarks: Remarks) -> None:
    """One line for each program, about its newest build."""
    groups: dict[tuple[str, bool], list[Unmapped]] = {}
    for one in sorted(unmapped, key=lambda one: -one.series.since):
        groups.setdefault((Release.of(one.series).program, one.is_expected), []).append(one)
    for (series, error, is_expected), *older in groups.values():
        more = f" {len(older)} older builds of {title_of(series)} have no lines either." * bool(
            older
        )
        if is_expected:
            remarks.notes.append(f"{error}{more}")
        else:
            remarks.gaps.append(LeftOut(f"{error}{more}"))


def _why_empty(selection: Selection, snapshot: Snapshot) -> ShmprofError:
    if selection.unmatched or selection.aside:
        return ShmprofError(
            f"no build has the text that {selection.rules.revision} has for any file",
            "Name the revision that was built, or leave out --revision.",
        )
    places = list(set(selection.places.values()))
    if places:
        return none_left(places)
    causes = (loss for loss in snapshot.losses if loss.kind == LossKind.UNMEASURED)
    return next((ShmprofError(str(loss)) for loss in causes), nothing_to_export())


def _root_of(paths: Iterable[str], selection: Selection) -> str:
    """
    The checkout, if it has any of the files. Otherwise the current directory if it has them all,
    since other tools look for them there, or else the directory that they have in common.
    """
    paths, checkout = [os.path.abspath(path) for path in paths], selection.checkout
    if checkout and any(is_within(path, checkout.root) for path in paths):
        return checkout.root
    root, here = os.path.commonpath(map(os.path.dirname, paths)), os.getcwd()
    return here if here != "/" and is_within(root + "/", here) else root
