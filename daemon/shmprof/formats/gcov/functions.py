"""GCC modules' functions, for `show`."""

import itertools
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shmprof.formats.demangling import split_file
from shmprof.formats.gcov.flow import calls_of
from shmprof.formats.gcov.kinds import INDIRECT_CALLS, TOP_VALUES
from shmprof.formats.gcov.module import first_arcs, objects_of
from shmprof.formats.gcov.notes import Notes, NotesFinder
from shmprof.formats.gcov.objects import IDENT, Object
from shmprof.formats.gcov.races import binary_of
from shmprof.formats.listing import Functions, Site
from shmprof.profile import values
from shmprof.profile.arrays import starts_of
from shmprof.profile.gcc_binary import functions_by_first_arc
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError

UNNAMED = "unnamed."
_SITE_KINDS = {INDIRECT_CALLS: "call", TOP_VALUES: "value"}


@dataclass(frozen=True)
class _Function:
    owner: Object
    number: int
    name: str
    source: str


def list_functions(snapshot: Snapshot, binaries: Sequence[str]) -> list[Functions]:
    finder = NotesFinder(binaries)
    targets: dict[int, str] = {}  # GCC's number for a function is the same in every module
    listed = {}
    for series in sorted(snapshot.series, key=lambda series: -series.since):
        try:
            listed[series.key] = _list(snapshot, series, finder, targets)
        except ShmprofError as error:
            listed[series.key] = Functions.unreadable(error)
    return [listed[series.key] for series in snapshot.series]


def _list(
    snapshot: Snapshot, series: Series, finder: NotesFinder, targets: dict[int, str]
) -> Functions:
    objects = list(objects_of(snapshot.manifests[series.layout.build], series))
    kind = "GCC PGO" if any(one.is_for_pgo for one in objects) else "GCC coverage"
    try:
        found = [(one, finder.find(one)) for one in objects]
        functions = [function for one, notes in found for function in _from_notes(one, notes)]
        measure, counts = "calls", [calls_of(one, notes) for one, notes in found]
    except ShmprofError as error:
        kind += f" ({error.cause}: name its directory with --binary to see calls)"
        functions = _from_symbols(snapshot, series, objects, targets)
        measure, counts = "peak", [one.peaks for one in objects]
    uses = Counter(function.name for function in functions)
    names = [f"{one.source}:{one.name}" if uses[one.name] > 1 else one.name for one in functions]
    for function, name in zip(functions, names, strict=True):
        targets[int(function.owner.functions[function.number, IDENT])] = name
    every = [count for part in counts for count in part.tolist()]
    return Functions.of(kind, measure, names, every, lambda at: _sites(functions[at], targets))


def _from_notes(one: Object, notes: Notes) -> list[_Function]:
    noted = (notes.graphs.functions[place] for place in notes.places.tolist())
    return [
        _Function(one, number, function.name, os.path.basename(function.source))
        for number, function in zip(one.present.tolist(), noted, strict=True)
    ]


def _from_symbols(
    snapshot: Snapshot, series: Series, objects: list[Object], targets: dict[int, str]
) -> list[_Function]:
    """A function that neither the binary nor a newer build can name goes by GCC's number for it."""
    binary = binary_of(series)
    names = functions_by_first_arc(binary) if binary else {}
    firsts = iter(first_arcs(snapshot.manifests[series.layout.build]))
    functions = []
    for one in objects:
        for number in one.present.tolist():
            ident = int(one.functions[number, IDENT])
            source, name = split_file(targets.get(ident, f"{UNNAMED}{ident}"))
            name = names.get(next(firsts), name)
            functions.append(_Function(one, number, name, source or os.path.basename(one.path)))
    return functions


def _sites(function: _Function, targets: dict[int, str]) -> list[Site]:
    one, sites = function.owner, []
    for kind in _SITE_KINDS.keys() & one.lengths.keys():
        table, lengths = one.counters[kind], one.lengths[kind]
        own = starts_of(lengths)[function.number] + np.arange(lengths[function.number] + 1)
        bounds = np.searchsorted(table[:, values.SITE], own.astype(np.uint64))

        def label(_: int, value: int, is_call: bool = kind == INDIRECT_CALLS) -> str | int | None:
            return targets.get(value) if is_call else value

        sites += [
            Site.of(_SITE_KINDS[kind], number, table[start:end], label)
            for number, (start, end) in enumerate(itertools.pairwise(bounds), 1)
            if start < end
        ]
    return sorted(sites, key=lambda site: site.kind)
