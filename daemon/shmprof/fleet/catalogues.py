"""
A series' counts as numbered functions, for the tables.

What a host can tell of a build depends on its files: GCC's names need the notes or the binary. So
the numbers belong to a catalogue, which is a hash of the build and of all that was told.
"""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shmprof.formats.functions import list_functions
from shmprof.formats.listing import Functions
from shmprof.formats.llvm import catalogue as llvm
from shmprof.formats.llvm.profile import merge_profiles
from shmprof.formats.metrics import module as metrics
from shmprof.formats.python import module as python
from shmprof.profile.arrays import Indices
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.fields import pack
from shmprof.protocol.losses import Loss, LossKind
from shmprof.protocol.manifest import Layout

_LARGEST = 2**63 - 1  # not every engine has unsigned numbers


@dataclass(frozen=True)
class Catalogue:
    """The symbols are in order, and numbered from 1. `path` is the one file that has them all."""

    id: str
    layout: Layout
    measure: str
    path: str
    symbols: list[str]


@dataclass(frozen=True)
class Counts:
    """Three columns. Function 0 is the module itself, and counts the processes that loaded it."""

    series: Series
    catalogue: Catalogue
    functions: Indices
    counters: Indices
    counts: Indices


def as_text(name: str) -> str:
    """A symbol or a path can hold bytes that are not UTF-8."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def count_functions(snapshot: Snapshot, binaries: Sequence[str]) -> tuple[list[Counts], list[Loss]]:
    """A series whose functions cannot be listed here becomes a loss."""
    by_build: defaultdict[str, list[Series]] = defaultdict(list)
    for series in snapshot.series:
        if series.layout.format != metrics.FORMAT:
            by_build[series.layout.build].append(series)
    counted: list[Counts] = []
    losses: list[Loss] = []
    for own in by_build.values():
        try:
            counted += list(_count_build(replace(snapshot, series=tuple(own)), binaries))
        # A manifest is a client's word, and a delta that cannot be pushed holds up all later ones.
        except Exception as error:
            cause = error.cause if isinstance(error, ShmprofError) else f"unreadable ({error!r})"
            losses += [
                Loss(one.source, LossKind.UNLISTED, snapshot.taken_at, detail=cause) for one in own
            ]
    return counted, losses


def _count_build(snapshot: Snapshot, binaries: Sequence[str]) -> Iterator[Counts]:
    builds, known = llvm.Catalogue(snapshot, binaries), dict[str, Catalogue]()
    for series, listed in zip(snapshot.series, list_functions(snapshot, binaries), strict=True):
        if not listed.is_readable:
            raise ShmprofError(listed.kind)
        if not listed.names:
            continue
        catalogue = _catalogue(snapshot, series, listed)
        catalogue = known.setdefault(catalogue.id, catalogue)
        if (series.layout.format, listed.measure) == (llvm.FORMAT, "peak"):
            yield _numbered(series, catalogue, *_every_counter(builds, series))
        else:
            counts = np.array([min(max(count, 0), _LARGEST) for count in listed.counts])
            yield _numbered(series, catalogue, listed.names, np.ones_like(counts), counts)


def _catalogue(snapshot: Snapshot, series: Series, listed: Functions) -> Catalogue:
    path, symbols = "", sorted(set(listed.names))
    if series.layout.format == python.FORMAT:
        module = python.decode(series, snapshot.manifests[series.layout.build])
        path = module.path if isinstance(module, python.SourceFile) else ""
    told = [series.layout.build, listed.measure, *map(as_text, [path, *symbols])]
    identity = hashlib.sha256(pack(told)).hexdigest()[:32]
    return Catalogue(identity, series.layout, listed.measure, path, symbols)


def _every_counter(builds: llvm.Catalogue, series: Series) -> tuple[list[str], Indices, Indices]:
    """A function's largest counter does not add up over deltas, but each of its counters does."""
    profile = merge_profiles([builds.profile(series)])[0].packed()
    names = list(map(os.fsdecode, profile.names.look_up(profile.functions["name"])))
    counts = np.minimum(profile.counters, np.uint64(_LARGEST)).astype(np.int64)
    return names, profile.functions["length"], counts


def _numbered(
    series: Series, catalogue: Catalogue, names: list[str], lengths: Indices, counts: Indices
) -> Counts:
    """Each name has that many counts in turn. Zeros are left out."""
    numbers = {symbol: number for number, symbol in enumerate(catalogue.symbols, 1)}
    functions = np.repeat([numbers[name] for name in names], lengths)
    counters = np.arange(len(counts)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    ran = np.flatnonzero(counts)
    order = ran[np.argsort(functions[ran], kind="stable")]
    return Counts(
        series,
        catalogue,
        np.append(0, functions[order]),
        np.append(0, counters[order]),
        np.append(min(series.runs, _LARGEST), counts[order]),
    )
