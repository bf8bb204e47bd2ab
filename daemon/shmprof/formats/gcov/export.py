"""A snapshot's GCC modules as .gcda files, or as lines."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shmprof.formats.gcov import gcov_tool
from shmprof.formats.gcov.flow import repaired
from shmprof.formats.gcov.gcda import encode_gcda, evicted_sites
from shmprof.formats.gcov.kinds import Dialect
from shmprof.formats.gcov.module import FORMAT, SUFFIX, objects_of, stamps_of
from shmprof.formats.gcov.notes import REMEDY, Notes, NotesFinder
from shmprof.formats.gcov.objects import Object
from shmprof.formats.gcov.races import note_races
from shmprof.formats.gcov.stock import NAME as STOCK
from shmprof.formats.lines import Lines, PathRules
from shmprof.formats.remarks import Remarks, some_of, unreadable
from shmprof.profile.progress import tracked
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError


@dataclass
class _Total:
    """One object file's counts over all builds that have it. `build` is the newest of those."""

    counts: Object
    build: str
    is_stock: bool
    notes: Notes | None = None
    problem: str = ""


def _add_up(snapshot: Snapshot, remarks: Remarks) -> list[_Total]:
    """The newest build's come first. A stock file joins its object, wherever it lies."""
    groups: dict[tuple[object, ...], list[_Total]] = {}
    failures = []
    builds = snapshot.by_build()
    for series in sorted(builds, key=lambda one: (one.source.name == STOCK, -one.since)):
        is_stock = series.source.name == STOCK
        try:
            objects = list(objects_of(snapshot.manifests[series.layout.build], series))
        except ShmprofError as error:
            failures.append(unreadable(series, error))
            continue
        for one in objects:
            group = groups.setdefault(one.compilation, [])
            same = (total for total in group if is_stock or total.counts.path == one.path)
            if total := next((total for total in same if total.counts.agrees_with(one)), None):
                total.counts += one
            else:
                group.append(_Total(one, series.layout.build, is_stock))
    if failures and len(failures) == len(builds):
        raise failures[0]
    remarks.gaps += [f"left out: {failure}" for failure in failures]
    return [total for group in groups.values() for total in group]


def _with_notes(snapshot: Snapshot, finder: NotesFinder, remarks: Remarks) -> list[_Total]:
    totals, names = _add_up(snapshot, remarks), []
    for total in tracked(totals, "Reading .gcno files"):
        try:
            total.notes = finder.find(total.counts)
        except ShmprofError as error:
            total.problem = error.cause
            continue
        total.counts, more = repaired(total.counts, total.notes)
        names += more
    if names:
        remarks.notes.append(
            f"the flow of {some_of(names)} was repaired, so counts there are estimates. That is "
            "needed for a function that is running, or that threads without atomic counters race in"
        )
    note_races(snapshot, remarks)
    return totals


def _path_of(total: _Total) -> str:
    """A stock file from under a GCOV_PREFIX belongs beside its .gcno."""
    path = total.counts.path
    beside = os.path.splitext(total.notes.graphs.path)[0] + SUFFIX if total.notes else path
    is_prefixed = total.is_stock and os.path.isabs(beside) and path.endswith(beside)
    return beside if is_prefixed else path


def export_gcda(snapshot: Snapshot, binaries: Sequence[str], remarks: Remarks) -> dict[str, bytes]:
    """By recorded path. Of several compilations, a path gets the one whose .gcno is there."""
    chosen: dict[str, _Total] = {}
    outdated: dict[str, list[str]] = {}
    totals = _with_notes(snapshot, NotesFinder(binaries), remarks)
    for total in sorted(totals, key=lambda total: total.notes is None):
        path = os.path.normpath(_path_of(total))
        if chosen.setdefault(path, total) is not total:
            outdated.setdefault(total.build, []).append(path)
    for build, paths in outdated.items():
        remarks.gaps.append(
            f"left out: another compilation of {some_of(paths)}, since a file can hold only one. "
            f"Export that with --build {build[:12]}"
        )
    if problems := [total.problem for total in chosen.values() if not total.notes]:
        remarks.notes.append(
            f"{_some(problems)}, so arcs of running functions may be below zero there, which "
            f"-fprofile-use takes only with -fprofile-correction. {REMEDY}"
        )
    remarks.note_evictions(sum(evicted_sites(total.counts) for total in chosen.values()))
    return {path: encode_gcda(total.counts) for path, total in chosen.items()}


def export_lines(
    snapshot: Snapshot, binaries: Sequence[str], rules: PathRules, remarks: Remarks
) -> Lines:
    finder = NotesFinder(binaries)
    totals = _with_notes(snapshot, finder, remarks)
    if problems := [total.problem for total in totals if not total.notes]:
        build = next(total.build for total in totals if not total.notes)
        otherwise = f"`shmprof forget --build {build[:12]}` drops the counts of that build."
        error = ShmprofError(_some(problems), f"{REMEDY} {otherwise}")
        if len(problems) == len(totals):
            raise error
        remarks.gaps.append(f"left out: {error}")
    by_major: dict[int, list[gcov_tool.Input]] = {}
    found = [(total.notes, total.counts) for total in totals if total.notes]
    for (graphs, places), one in [*found, *_never_run(snapshot, finder)]:
        counted = {graphs.functions[at].name for at in places[one.peaks > 0].tolist()}
        files = by_major.setdefault(Dialect.of(one.version).major, [])
        files.append(gcov_tool.Input(graphs.path, encode_gcda(one), counted))
    lines = Lines()
    for major, files in by_major.items():
        gcov_tool.add_lines(gcov_tool.find_gcov(major), files, lines)
    return lines


def _never_run(snapshot: Snapshot, finder: NotesFinder) -> Iterator[tuple[Notes, Object]]:
    """Not the objects of builds that have only their manifest in the snapshot."""
    left_out = snapshot.manifests.keys() - {series.layout.build for series in snapshot.series}
    manifests = (snapshot.manifests[build] for build in left_out)
    known = {stamp for one in manifests if one.layout.format == FORMAT for stamp in stamps_of(one)}
    nothing = Object("", 0, 0, 0, np.zeros((0, 4), np.uint32), {}, {}, 0, 0)
    for graphs in finder.never_run():
        if graphs.stamp not in known:
            yield (
                Notes(graphs, nothing.present),
                replace(nothing, version=graphs.version, stamp=graphs.stamp),
            )


def _some(problems: list[str]) -> str:
    more = f" (and {len(problems) - 1} more objects lack their .gcno)" * (len(problems) > 1)
    return problems[0] + more
