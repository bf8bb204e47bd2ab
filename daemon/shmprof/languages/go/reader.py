"""Go's counters, behind the interface of a language."""

import functools
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shmprof.elf.binary import Binary
from shmprof.elf.go_record import NO_FILE, read_go_record
from shmprof.languages.base import Language, MapCheck
from shmprof.languages.go.lines import count_files
from shmprof.languages.go.module import Map, Module
from shmprof.languages.go.profile import Row, blocks_by_file, encode_profile
from shmprof.mapping.build_map import BuildMap, Part, Release, Texts, Unmapped
from shmprof.mapping.coverage import FileCoverage
from shmprof.mapping.finder import Finder
from shmprof.mapping.listing import NOWHERE, Functions, Located
from shmprof.mapping.remarks import LeftOut, Remarks, some_of, unreadable
from shmprof.mapping.rules import PathRules, none_left
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError

if TYPE_CHECKING:
    from shmprof.mapping.selection import Selection


class Reader(Language):
    title = "Go"

    def __init__(self, snapshot: Snapshot, finder: Finder) -> None:
        super().__init__(snapshot, finder)
        self._modules: dict[str, Module] = {}
        self._without_lines: set[bytes] = set()

    def _module(self, series: Series) -> Module:
        if (build := series.layout.build) not in self._modules:
            self._modules[build] = Module(self.snapshot.manifests[build])
        return self._modules[build]

    def functions(self, series: Series) -> Functions:
        module = self._module(series)
        code = module.map.code
        calls = module.counts(series)[code.first].tolist()
        locate = functools.partial(_locate, module.map)
        listed = Functions.of(self.title, "calls", code.names, calls, locate=locate)
        return replace(listed, owners=module.owners)

    def maps(self) -> Iterator[BuildMap | Unmapped]:
        return (one for _, one in self._maps())

    def _maps(self) -> Iterator[tuple[Map, BuildMap] | tuple[None, Unmapped]]:
        known = set()
        for series in self.snapshot.by_build():
            try:
                own = self._module(series).map
            except ShmprofError as error:
                yield None, Unmapped(series, unreadable(series, error))
                continue
            known.add(own.data)
            yield own, self._build_map(own, [series], Release.of(series))
        for binary in self.finder.all_binaries():
            if (record := read_go_record(binary)) and record.map not in known:
                own = Map(record.map)
                yield own, self._build_map(own, [], Release.never_run(binary.path))

    def _build_map(self, own: Map, series: list[Series], release: Release) -> BuildMap:
        def count(texts: Texts) -> dict[int, FileCoverage]:
            code = own.code
            self._without_lines.update(code.labels[at] for at in code.label[code.file == NO_FILE])
            if series:
                return count_files(code, self._module(series[0]).counts(series[0]), texts)
            return count_files(code, np.zeros(len(code.blocks), np.uint64), texts)

        def touched() -> set[int]:
            ran = self._module(series[0]).counts(series[0]) > 0
            return set(own.code.file[own.code.owners[ran]].tolist()) - {NO_FILE}

        return BuildMap(
            series, [release], own.files, count, lambda: own.code.names, touched=touched
        )

    def complete(
        self, selection: "Selection", files: dict[str, FileCoverage], remarks: Remarks
    ) -> None:
        if self._without_lines:
            remarks.notes.append(
                f"{some_of(map(os.fsdecode, sorted(self._without_lines)))} has no lines here, "
                "because line directives or lone carriage returns change how Go numbers them. "
                "`show` and the format coverprofile have its counts"
            )

    def export(self, rules: PathRules, remarks: Remarks, seek_races: bool) -> bytes:
        """Like a report, it has one version of each file."""
        from shmprof.mapping.selection import Selection

        maps, counted = [], {}
        for own, one in self._maps():
            if isinstance(one, Unmapped):
                remarks.gaps.append(LeftOut(one.error))
            elif series := next(iter(one.series), None):
                try:
                    module = self._module(series)
                    counted[one] = blocks_by_file(module.map.code, module.counts(series))
                    maps.append(one)
                except ShmprofError as error:
                    remarks.gaps.append(LeftOut(unreadable(series, error)))
            elif own:
                counted[one] = blocks_by_file(own.code, np.zeros(len(own.code.blocks), np.uint64))
                maps.append(one)
        if not maps:
            raise ShmprofError("no Go build can be read", "`shmprof show` says why.")
        selection = Selection(maps, rules)
        chosen = {choice.path: choice.file.digest for choice in selection.choices}
        files: dict[tuple[str, bytes], Counter[Row]] = {}
        other_text, other_blocks = set(), set()
        for one in selection.maps:
            for (package, label, file), blocks in counted[one].items():
                name = os.fsdecode(label)
                part = None if file == NO_FILE else Part(one, file, one.files[file])
                place = selection.places[part] if part else name
                if not selection.filter.keeps(place, part.file.path if part else name):
                    continue
                if part and chosen.get(place) != part.file.digest:
                    other_text.add(name)
                elif (total := files.setdefault((package, label), blocks)).keys() != blocks.keys():
                    other_blocks.add(name)
                elif total is not blocks:
                    total.update(blocks)
        if not files:
            raise none_left(list(set(selection.places.values())))
        _explain(other_text, other_blocks, remarks)
        return encode_profile(files)

    @staticmethod
    def examine(binary: Binary) -> MapCheck | None:
        if not (record := read_go_record(binary)):
            return None
        own = Map(record.map)
        if not own.code.names:
            cause = "none of its packages has counters"
            return MapCheck([], ShmprofError(cause, "Name some with -coverpkg."))
        return MapCheck(own.files)


def _locate(own: Map) -> list[Located]:
    places = zip(own.code.names, own.code.file.tolist(), own.code.line.tolist(), strict=True)
    return [
        Located(number, name, NOWHERE if file == NO_FILE else own.files[file], line)
        for number, (name, file, line) in enumerate(places)
    ]


def _explain(other_text: set[str], other_blocks: set[str], remarks: Remarks) -> None:
    if other_text:
        remarks.notes.append(
            f"some builds have another version of {some_of(sorted(other_text))}, whose counts are "
            "left aside. Choose one with --build or --revision"
        )
    if other_blocks:
        remarks.gaps.append(
            LeftOut(
                f"older builds divide {some_of(sorted(other_blocks))} into other blocks, as "
                "another release of Go does. Choose one with --build, or export lcov"
            )
        )
