"""
Which windows a function or a line ran in. mapping/identity.py says which functions are the same.
"""

import fnmatch
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath

from shmprof.formats.functions import list_functions
from shmprof.languages.notes import notes_on
from shmprof.mapping.demangling import base_name, demangle, display_name, matches
from shmprof.mapping.identity import Identified, identify, plain_name
from shmprof.mapping.listing import Functions, largest_cells
from shmprof.mapping.remarks import unreadable
from shmprof.profile.arrays import Words
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.manifest import Manifest
from shmprof.report.searching_lines import FILE_AND_LINE, LineSearch
from shmprof.system.progress import tracked

_PATH_AND_NAME = re.compile(r"(.*?[^:./]):([^:].*)", re.DOTALL)


def counts_by_window(
    windows: Mapping[str, Callable[[], Snapshot]],
    globs: Sequence[str],
    binaries: Sequence[str] = (),
) -> tuple[dict[str, Counter[str]], list[str]]:
    """
    For each window, the matching functions and lines that ran. Also what qualifies the answer.
    Where several matching functions have one name, each has its path before it.
    """
    lines = list(filter(FILE_AND_LINE.fullmatch, globs))
    names = [glob for glob in globs if glob not in lines]
    counts, notes = {name: Counter[str]() for name in windows}, list[str]()
    if names:
        counts, notes = _count_functions(windows, names, binaries)
    if lines and windows:
        series, manifests = dict[str, Series](), dict[str, Manifest]()
        for read in windows.values():
            snapshot = read()
            notes += [*map(str, snapshot.losses), *notes_on(snapshot)]
            series |= {one.layout.build: one for one in snapshot.series}
            manifests |= snapshot.manifests
        every = Snapshot.of(series.values(), manifests, (), snapshot.taken_at, snapshot.started_at)
        searches = [LineSearch(place, every, binaries) for place in lines]
        notes += [note for search in searches for note in search.notes]
        for name, read in tracked(list(windows.items()), "Searching windows"):
            snapshot = read()
            for search in searches:
                counts[name] += search.counts_in(snapshot)
    return counts, list(dict.fromkeys(notes))


def _count_functions(
    windows: Mapping[str, Callable[[], Snapshot]], globs: Sequence[str], binaries: Sequence[str]
) -> tuple[dict[str, Counter[str]], list[str]]:
    is_wanted = functools.cache(functools.partial(_is_wanted, globs))
    places: dict[str, dict[int | None, Identified]] = {}
    full_names: defaultdict[str, set[str]] = defaultdict(set)
    ran: list[tuple[str, str, str, int]] = []
    notes: list[str] = []
    is_known = not windows
    for title, read in tracked(list(windows.items()), "Searching windows"):
        snapshot = read()
        notes += [*map(str, snapshot.losses), *notes_on(snapshot)]
        for series, listed in zip(snapshot.series, list_functions(snapshot, binaries), strict=True):
            if (build := series.layout.build) not in places:
                try:
                    mapped = list(identify(listed.locate()))
                except ShmprofError as error:
                    mapped = []
                    notes.append(str(unreadable(series, error)))
                places[build] = {one.number: place for one, place in mapped}
                is_known |= any(is_wanted(one.symbol, one.file.path) for one, _ in mapped)
            own, unmapped = places[build], Identified(listed.file)
            # A function that was under way can run without a call.
            any_part = functools.cache(functools.partial(_any_part, listed, series))
            for number, symbol, count in zip(
                listed.numbers, listed.names, listed.counts, strict=True
            ):
                place = own.get(number, unmapped)
                if is_wanted(symbol, place.source_path):
                    is_known, name = True, display_name(symbol)
                    path = place.project_path or place.source_path
                    full_name = path and f"{path}:{place.identity or demangle(symbol)}"
                    full_names[name].update(filter(None, [full_name]))
                    if times := count or int(any_part()[number] > 0):
                        ran.append((title, name, full_name, times))
    if not is_known:
        raise ShmprofError(
            f"no window has a function that matches {' or '.join(globs)}",
            "`shmprof show --function '*'` lists the names.",
        )
    counts = {title: Counter[str]() for title in windows}
    for title, name, full_name, count in ran:
        counts[title][full_name if full_name and len(full_names[name]) > 1 else name] += count
    return counts, list(dict.fromkeys(notes))


def _any_part(listed: Functions, series: Series) -> Words:
    return largest_cells(listed.owners(), series.segments, len(listed.numbers))


def _is_wanted(globs: Sequence[str], symbol: str, path: str) -> bool:
    """A glob may start with the end of a path. A template's name stands for all its instances."""
    parts = filter(None, map(_PATH_AND_NAME.fullmatch, globs)) if path else ()
    own = [*globs, *(one[2] for one in parts if PurePath(path).match(one[1]))]
    shorter = plain_name(symbol), base_name(symbol)
    return matches(symbol, own) or any(
        fnmatch.fnmatchcase(name, glob) for name in shorter for glob in own
    )
