"""GCC modules' functions, for `show` and for the fleet's tables."""

import functools
import itertools
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from shmprof.elf.binary import Binary, inspect_binary
from shmprof.elf.gcc_binary import BY_CLANG, functions_by_first_arc
from shmprof.languages.gcov.flow import arcs_of, calls_of
from shmprof.languages.gcov.inlining import InlinedLines
from shmprof.languages.gcov.kinds import ARCS, INDIRECT_CALLS, SEGMENTS, TOP_VALUES
from shmprof.languages.gcov.module import first_arcs, objects_of
from shmprof.languages.gcov.notes import Notes, NotesFinder
from shmprof.languages.gcov.objects import IDENT, Object
from shmprof.mapping.demangling import split_file
from shmprof.mapping.listing import NOWHERE, UNNAMED, Functions, Located, Site
from shmprof.profile import values
from shmprof.profile.arrays import Indices, spread, starts_of
from shmprof.profile.series import Series
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.manifest import Manifest

_SITE_KINDS = {INDIRECT_CALLS: "call", TOP_VALUES: "value"}


@dataclass(frozen=True)
class _Function:
    owner: Object
    number: int
    name: str
    source: str


def list_functions(
    series: Series, manifest: Manifest, finder: NotesFinder, targets: dict[int, str]
) -> Functions:
    """`targets` has the names of the functions of the series so far, by GCC's numbers."""
    objects = list(objects_of(manifest, series))
    kind = "GCC PGO" if any(one.is_for_pgo for one in objects) else "GCC coverage"
    kind = "clang gcov coverage" if any(one.version & BY_CLANG for one in objects) else kind
    try:
        found = [(one, finder.find(one, series.layout.build)) for one in objects]
        functions = [function for one, notes in found for function in _from_notes(one, notes)]
        measure, counts = "calls", [calls_of(one, notes) for one, notes in found]
    except ShmprofError as error:
        kind += f" ({error.cause}: name its directory with --binary to see calls)"
        found, functions = [], _from_symbols(manifest, series, objects, targets)
        measure, counts = "peak", [one.peaks for one in objects]
    uses = Counter(function.name for function in functions)
    names = [f"{one.source}:{one.name}" if uses[one.name] > 1 else one.name for one in functions]
    for function, name in zip(functions, names, strict=True):
        targets[int(function.owner.functions[function.number, IDENT])] = name
    every = [count for part in counts for count in part.tolist()]
    locate = functools.partial(_locate, [notes for _, notes in found], names)
    listed = Functions.of(
        kind, measure, names, every, lambda at: _sites(functions[at], targets), locate
    )
    owners = functools.partial(_owners, manifest, objects)
    inlined, may_inline = (
        functools.partial(_inlined, found),
        any(notes.graphs.may_inline for _, notes in found),
    )
    return replace(listed, owners=owners, inlined=inlined, may_inline=may_inline)


def _inlined(found: list[tuple[Object, Notes]]) -> Iterator[tuple[int, int]]:
    lines, first = InlinedLines(), 0
    for one, (graphs, places) in found:
        numbers = np.zeros(len(graphs.table), np.int64)
        numbers[places] = first + np.arange(len(places))
        lines.add(graphs, arcs_of(one, Notes(graphs, places)), numbers)
        first += len(places)
    columns = ["file", "first_line", "last_line"]
    rows = ((own, row) for _, (own, places) in found for row in own.table[places][columns].tolist())
    for number, (graphs, (file, *span)) in enumerate(rows):
        yield from ((number, host) for host in lines.hosts_of(graphs.files[file], *span))


def _owners(manifest: Manifest, objects: list[Object]) -> dict[str, Indices]:
    """A function's arcs are its first array."""
    if not objects or SEGMENTS[ARCS] not in manifest.layout.lengths:
        return {}
    none = np.zeros(max(len(one.functions) for one in objects), np.int64)
    lengths = np.concatenate([one.lengths.get(ARCS, none)[one.present] for one in objects])
    owners = np.full(manifest.layout.lengths[SEGMENTS[ARCS]], -1, np.int64)
    places = spread(np.array(first_arcs(manifest), np.int64), lengths)
    owners[places] = np.repeat(np.arange(len(lengths)), lengths)
    return {SEGMENTS[ARCS]: owners}


def _locate(found: list[Notes], names: list[str]) -> list[Located]:
    """A .gcno file is no map, since it does not say where its project starts."""
    rows = ((graphs, row) for graphs, places in found for row in graphs.table[places])
    return [
        Located(
            number,
            names[number],
            NOWHERE if row["is_artificial"] else graphs.files[row["file"]],
            int(row["first_line"]),
        )
        for number, (graphs, row) in enumerate(rows)
        if not graphs.path
    ]


def _from_notes(one: Object, notes: Notes) -> list[_Function]:
    graphs = notes.graphs
    sources = [os.path.basename(file.path) for file in graphs.files]
    columns = (one.present, notes.places, graphs.table["file"][notes.places])
    return [
        _Function(one, number, graphs.names[place], sources[file])
        for number, place, file in zip(*(column.tolist() for column in columns), strict=True)
    ]


def _binary_of(series: Series) -> Binary | None:
    """If it is still where it ran."""
    paths = reversed(series.paths) if series.layout.build_id else []
    found = (inspect_binary(os.fsdecode(path)) for path in paths)
    return next((one for one in found if one and one.build_id == series.layout.build_id), None)


def _from_symbols(
    manifest: Manifest, series: Series, objects: list[Object], targets: dict[int, str]
) -> list[_Function]:
    """A function that neither the binary nor a newer build can name goes by GCC's number for it."""
    binary = _binary_of(series)
    names = functions_by_first_arc(binary) if binary else {}
    firsts = iter(first_arcs(manifest))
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
