"""Counters from GCC, behind the interface of a language."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shmprof.elf.binary import Binary
from shmprof.elf.gcc_binary import gcov_marks
from shmprof.elf.gcc_map import notes_of
from shmprof.elf.record import read_maps
from shmprof.languages.base import Language, MapCheck
from shmprof.languages.gcov.export import export_gcda, first_of
from shmprof.languages.gcov.flow import Findings
from shmprof.languages.gcov.functions import list_functions
from shmprof.languages.gcov.graphs import Graphs
from shmprof.languages.gcov.inlining import BLIND_SPOT, InlinedLines
from shmprof.languages.gcov.lines import count_files
from shmprof.languages.gcov.module import FORMAT, stamps_of
from shmprof.languages.gcov.notes import (
    REMEDY,
    NoNotesError,
    Notes,
    NotesFinder,
    graphs_in,
    read_gcno,
)
from shmprof.languages.gcov.stock import NAME as STOCK
from shmprof.languages.gcov.stock import read_gcda
from shmprof.languages.gcov.totals import Total, add_up
from shmprof.mapping.build_map import BuildMap, Release, Texts, Unmapped
from shmprof.mapping.coverage import FileCoverage
from shmprof.mapping.finder import Finder
from shmprof.mapping.listing import Functions
from shmprof.mapping.remarks import Remarks, some_of, title_of, unreadable
from shmprof.mapping.rules import PathRules
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.packed_map import SourceFile

if TYPE_CHECKING:
    from shmprof.mapping.selection import Selection


class Reader(Language):
    title = "GCC"

    def __init__(self, snapshot: Snapshot, finder: Finder) -> None:
        super().__init__(snapshot, finder)
        self._notes = NotesFinder(finder, snapshot.manifests)
        self._findings = Findings()
        self._inlined = InlinedLines()
        self._optimised: set[SourceFile] = set()
        self._targets: dict[int, str] = {}  # GCC's number for a function is the same in all modules

    def functions(self, series: Series) -> Functions:
        manifest = self.snapshot.manifests[series.layout.build]
        return list_functions(series, manifest, self._notes, self._targets)

    def export(self, rules: PathRules, remarks: Remarks, seek_races: bool) -> dict[str, bytes]:
        return export_gcda(self.snapshot, self._notes, remarks)

    @staticmethod
    def read_stock(data: bytes, status: os.stat_result, path: str) -> Snapshot:
        return read_gcda(data, status, path)

    def maps(self) -> Iterator[BuildMap | Unmapped]:
        """One for each object file."""
        totals, failures = add_up(self.snapshot)
        yield from failures
        lacking: defaultdict[str, list[tuple[Total, ShmprofError]]] = defaultdict(list)
        for total in totals:
            try:
                notes = self._notes.find(total.counts, total.build)
            except ShmprofError as error:
                lacking[total.build].append((total, error))
                continue
            count = functools.partial(self._count, total, notes)
            releases = list(map(_release_of, total.series))
            files, symbols = notes.graphs.files, notes.graphs.symbols
            touched = functools.partial(_touched, total, len(files))
            yield BuildMap(total.series, releases, files, count, symbols, touched=touched)
        yield from map(_unmapped, lacking.values())

        # A build may have only its manifest in the snapshot, and has still run.
        ran = {series.layout.build for series in self.snapshot.series}
        others = (one for build, one in self.snapshot.manifests.items() if build not in ran)
        known = {stamp for one in others if one.layout.format == FORMAT for stamp in stamps_of(one)}
        for path, graphs in self._notes.never_run():
            if graphs.stamp not in known:
                count = functools.partial(count_files, graphs, np.zeros(len(graphs.arcs), np.int64))
                release = Release(path, path) if graphs.path else Release.never_run(path)
                yield BuildMap([], [release], graphs.files, count, graphs.symbols)

    def _count(self, total: Total, notes: Notes, texts: Texts) -> dict[int, FileCoverage]:
        counts = self._findings.arc_counts(total.counts, notes, total.under_way)
        self._optimised.update(notes.graphs.files if notes.graphs.may_inline else ())
        self._inlined.add(notes.graphs, counts, np.arange(len(notes.graphs.table)))
        return count_files(notes.graphs, counts, texts)

    def complete(
        self, selection: "Selection", files: dict[str, FileCoverage], remarks: Remarks
    ) -> None:
        self._findings.explain(remarks)
        with_inlined = []
        for choice in selection.choices:
            sources = {one.file for one in choice.parts if one.file.digest == choice.file.digest}
            with_inlined += [choice.path] * (not self._optimised.isdisjoint(sources))
            for source in (one for one in sources if one in self._inlined and choice.path in files):
                rows = list(files[choice.path].function_rows)
                for at, one in enumerate(rows):
                    if self._inlined.hosts_of(source, one.line, one.last_line):
                        rows[at] = one._replace(has_run=True)
                        with_inlined.append(choice.path)
                files[choice.path] = replace(files[choice.path], function_rows=rows)
        if with_inlined:
            remarks.blind_spots.append(BLIND_SPOT.format(some_of(dict.fromkeys(with_inlined), 3)))

    @staticmethod
    def examine(binary: Binary) -> MapCheck | None:
        if not gcov_marks(binary):
            return None
        graphs: list[Graphs] = [
            *(g for own in graphs_in(read_maps(binary)[1]).values() for g in own)
        ]
        names = {one.name for one in graphs}
        paths = [path for path in notes_of(binary) if os.path.basename(path) not in names]
        graphs += [read_gcno(path) for path in paths if os.path.isfile(path)]
        files = list(dict.fromkeys(file for one in graphs for file in one.files))
        if missing := [path for path in paths if not os.path.isfile(path)]:
            cause = f"lines and calls need .gcno files that are missing: {some_of(missing, 2)}"
            return MapCheck(files, ShmprofError(cause, REMEDY), "gcno")
        return MapCheck(files)


def _touched(total: Total, files: int) -> range:
    return range(files if any(words.any() for words in total.counts.counters.values()) else 0)


def _release_of(series: Series) -> Release:
    """A stock file is of one object, which its path tells from all others."""
    if series.source.name == STOCK and series.paths:
        return Release(os.fsdecode(series.paths[-1]), series.layout.build)
    return Release.of(series)


def _unmapped(lacking: list[tuple[Total, ShmprofError]]) -> Unmapped:
    """For the objects of one build that have no graphs."""
    series, error = lacking[0][0].series[0], lacking[0][1]
    if not isinstance(error, NoNotesError):
        return Unmapped(series, unreadable(series, error))
    otherwise = f"`shmprof forget --build {series.layout.build[:12]}` drops that build's counts."
    cause = first_of([error.cause for _, error in lacking])
    is_for_pgo = all(total.counts.is_for_pgo for total, _ in lacking)
    cause = f"{title_of(series)} was built for PGO, and {cause}" if is_for_pgo else cause
    return Unmapped(series, ShmprofError(cause, f"{REMEDY} {otherwise}"), is_for_pgo)
