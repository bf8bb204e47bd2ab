"""
A series' counts as numbered functions, for the tables.

What a host can tell of a build that has no map depends on the files at hand. So the numbers belong
to a catalogue, which is one list of a build's functions. Its id is a hash of the build, the measure
and the symbols. A build can have several, if hosts run different releases of shmprof, or if it has
no map and only some hosts have its files. The map itself is read only for a catalogue that the
store lacks. Builds that share a template share their catalogue too, which has the build and the
paths of whichever was pushed first.

A build that carries its map needs none of its files on the host. `push --binary DIR` is for the
exceptions: the .gcno files of a GCC build with no map, and the binaries of builds for correlation.
"""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from shmprof.fleet.templates import Filling, cut_out
from shmprof.formats.functions import list_functions
from shmprof.languages.table import counts_code
from shmprof.mapping.identity import Identified, identify
from shmprof.mapping.last_runs import last_runs
from shmprof.mapping.listing import Functions, Located
from shmprof.profile.arrays import Indices, sums_of
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.fields import pack
from shmprof.protocol.losses import Loss, LossKind
from shmprof.protocol.manifest import Layout, Manifest

log = logging.getLogger(__name__)

_LARGEST = 2**63 - 1  # not every engine has unsigned numbers
# Part of every id, so that a file with other columns or another numbering gets another key.
_EDITION = 3


@dataclass(frozen=True)
class Catalogue:
    """The symbols are in order, and numbered from 1. `path` is the one file that has them all."""

    id: str
    layout: Layout
    measure: str
    repeats: bool
    path: str
    symbols: list[str]
    locate: Callable[[], Sequence[Located]]


@dataclass(frozen=True)
class Counts:
    """
    Three columns. Function 0 is the module itself, and counts the processes that loaded it. With a
    `folder`, which ends in a slash, other builds may share the catalogue.
    """

    series: Series
    catalogue: Catalogue
    functions: Indices
    counters: Indices
    counts: Indices
    folder: str = ""


@dataclass
class Listing:
    """`fillings` has the builds that have a template, and `templates` has those by their hash."""

    counted: list[Counts] = field(default_factory=list)
    unlisted: list[Loss] = field(default_factory=list)
    fillings: dict[str, Filling] = field(default_factory=dict)
    templates: dict[str, bytes] = field(default_factory=dict)


def as_text(name: str) -> str:
    """A symbol or a path can hold bytes that are not UTF-8."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def entries_of(catalogue: Catalogue) -> list[tuple[str, Identified]]:
    """The catalogue's symbols, and after them those that only its map has."""
    entries = [(symbol, Identified()) for symbol in catalogue.symbols]
    try:
        for one, identified in identify(catalogue.locate()):
            if one.number is None:
                entries.append((one.symbol, identified))
            else:
                entries[one.number] = entries[one.number][0], identified
    # A map is a client's word too, and the counts are of use without it.
    except Exception as error:
        build = catalogue.layout.build[:12]
        log.warning("the functions of build %s get no project paths: %s", build, _cause_of(error))
    return entries


def _cause_of(error: Exception) -> str:
    return error.cause if isinstance(error, ShmprofError) else f"unreadable ({error!r})"


def count_functions(snapshot: Snapshot, binaries: Sequence[str]) -> Listing:
    """A series whose functions cannot be listed here becomes a loss."""
    by_build: defaultdict[str, list[Series]] = defaultdict(list)
    for series in snapshot.series:
        if counts_code(series):
            by_build[series.layout.build].append(series)
    listing = Listing()
    for own in by_build.values():
        try:
            narrowed = replace(snapshot, series=tuple(own))
            listing.counted += list(_count_build(narrowed, binaries, listing))
        # A manifest is a client's word, and a delta that cannot be pushed holds up all later ones.
        except Exception as error:
            cause = _cause_of(error)
            listing.unlisted += [
                Loss(one.source, LossKind.UNLISTED, snapshot.taken_at, detail=cause) for one in own
            ]
    return listing


def _filling(manifest: Manifest, listed: Functions, listing: Listing) -> Filling | None:
    build, folder = manifest.layout.build, listed.folder
    is_new = build not in listing.fillings and folder and listed.file.startswith(f"{folder}/")
    if is_new and (found := cut_out(manifest, os.fsencode(folder))):
        listing.fillings[build], listing.templates[found[0].template] = found
    return listing.fillings.get(build)


def _count_build(snapshot: Snapshot, binaries: Sequence[str], listing: Listing) -> Iterator[Counts]:
    known: dict[str, Catalogue] = {}
    for series, listed in zip(snapshot.series, list_functions(snapshot, binaries), strict=True):
        if not listed.is_readable:
            raise ShmprofError(listed.kind)
        filling = _filling(snapshot.manifests[series.layout.build], listed, listing)
        if not listed.names:
            continue
        symbols, totals = listed.by_number()
        catalogue = _catalogue(series, listed, symbols, filling)
        catalogue = known.setdefault(catalogue.id, catalogue)
        has_run = last_runs(listed, series, snapshot.taken_at) > 0
        if listed.counters:
            _, lengths, words = listed.counters()
            counts = np.minimum(words, np.uint64(_LARGEST)).astype(np.int64)
        else:
            counts = np.array([min(max(count, 0), _LARGEST) for count in totals])
            lengths = np.ones_like(counts)
        numbered = _numbered(series, catalogue, lengths, counts, has_run)
        yield replace(numbered, folder=f"{listed.folder}/") if filling else numbered


def _catalogue(
    series: Series, listed: Functions, symbols: list[str], filling: Filling | None
) -> Catalogue:
    module, file = (filling.template, "") if filling else (series.layout.build, listed.file)
    told = [_EDITION, module, listed.measure, *map(as_text, [file, *symbols])]
    key = hashlib.sha256(pack(told)).hexdigest()[:32]
    repeats = not listed.is_set_once(series.layout)
    return Catalogue(
        key, series.layout, listed.measure, repeats, listed.file, symbols, listed.locate
    )


def _numbered(
    series: Series,
    catalogue: Catalogue,
    lengths: Indices,
    counts: Indices,
    has_run: NDArray[np.bool_],
) -> Counts:
    """Each function has that many counts in turn. A zero is kept only to say that it has run."""
    functions = np.repeat(np.arange(1, len(lengths) + 1), lengths)
    counters = np.arange(len(counts)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    is_uncounted = has_run & (sums_of(np.minimum(counts, 1), lengths) == 0)
    ran = np.flatnonzero((counts != 0) | (is_uncounted[functions - 1] & (counters == 0)))
    return Counts(
        series,
        catalogue,
        np.append(0, functions[ran]),
        np.append(0, counters[ran]),
        np.append(min(series.runs, _LARGEST), counts[ran]),
    )
