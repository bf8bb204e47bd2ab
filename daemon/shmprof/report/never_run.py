"""
The newest builds' functions that ran in no build.

A function goes by its name and by its path within the project, so it is known again after an edit
and in another directory. Where an older build's binary is gone, its name alone has to do.
"""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from shmprof.formats.demangling import base_name, demangle, split_file
from shmprof.formats.export import to_lines
from shmprof.formats.functions import list_functions
from shmprof.formats.gcov.functions import UNNAMED
from shmprof.formats.lines import Lines, PathRules
from shmprof.formats.listing import Functions
from shmprof.formats.remarks import some_of, title_of
from shmprof.formats.totals import calls_by_definition
from shmprof.profile.progress import tracked
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.report.coverage import Coverage, File, Function
from shmprof.report.releases import Releases

_EVERY_FILE = PathRules(("/*", "*"))


def find_never_run(
    snapshot: Snapshot, binaries: Sequence[str], rules: PathRules
) -> tuple[Coverage, list[Function]]:
    """Also returns the coverage of the newest builds."""
    releases = Releases(snapshot)
    lines, remarks = to_lines(releases.newest, binaries, rules)
    past = _Past(releases, binaries)
    if past.unreadable:
        remarks.gaps.append(
            f"an older build of {some_of(sorted(past.unreadable))} cannot be read whole, so a "
            "function that ran only there may be listed. `shmprof show` says why"
        )
    coverage = Coverage.of(snapshot, lines, remarks)
    project = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in lines])
    unused: list[Function] = []
    for file in coverage.files:
        is_python = file.path.endswith(".py")
        own = releases.in_package(file.path) if is_python else os.path.relpath(file.path, project)
        unused += _unused_in(file, own, past)
    return coverage, unused


def _unused_in(file: File, own_path: str, past: "_Past") -> Iterator[Function]:
    """A template has run if any of its instances has."""
    calls = calls_by_definition(file.counts)
    instances: defaultdict[tuple[int, str], list[Function]] = defaultdict(list)
    for function in file.functions():
        instances[function.line, base_name(function.symbol)].append(function)
    for definition, functions in instances.items():
        if not calls[definition] and not any(
            (one.line, one.symbol) in file.counts.running or past.has_run(one, own_path)
            for one in functions
        ):
            yield functions[0]


class _Past:
    """The functions that ran in older builds. `unreadable` are those builds that may hide more."""

    def __init__(self, releases: Releases, binaries: Sequence[str]) -> None:
        self.unreadable: set[str] = set()
        self._paths: defaultdict[str, set[str]] = defaultdict(set)
        whole = releases.whole
        # Together, since a newer build can name an older one's functions.
        listings = list_functions(whole, binaries) if releases.older else []
        listed = dict(zip((series.key for series in whole.series), listings, strict=False))
        for series in tracked(releases.older, "Reading older builds"):
            functions, file = listed[series.key], releases.python_file(series)
            if not functions.is_readable:
                self.unreadable.add(title_of(series))
            elif not file and (lines := _lines_of(replace(whole, series=(series,)), binaries)):
                self._add_lines(lines)
            else:
                self._add_names(series, functions, file)

    def has_run(self, function: Function, own_path: str) -> bool:
        """`own_path` is that of its file within the project."""
        return any(
            path == "/" or path.endswith(f"/{own_path}") or function.file.path.endswith(path)
            for path in self._paths.get(_name_of(function.symbol), ())
        )

    def _add(self, path: str, symbol: str) -> None:
        """`path` is as much of its end as is known, which may be nothing."""
        self._paths[_name_of(symbol)].add("/" + re.sub(r"^(\.*/)+", "", path))

    def _add_lines(self, lines: Lines) -> None:
        for path, file in lines.items():
            for (line, symbol), count in file.functions.items():
                if count or (line, symbol) in file.running:
                    self._add(path, symbol)

    def _add_names(self, series: Series, functions: Functions, file: str | None) -> None:
        for symbol, count in zip(functions.names, functions.counts, strict=True):
            if count and demangle(symbol).startswith(UNNAMED):
                self.unreadable.add(title_of(series))
            elif count:
                prefix = split_file(symbol)[0]
                self._add(file or ("" if prefix.endswith(".gcda") else prefix), symbol)


def _name_of(symbol: str) -> str:
    """Rust names a generic function that nothing uses with `_` for its types."""
    return re.sub(r"::<.*>$|@\d+$", "", demangle(symbol))


def _lines_of(snapshot: Snapshot, binaries: Sequence[str]) -> Lines | None:
    """None unless all of it can be mapped."""
    with contextlib.suppress(ShmprofError):
        lines, remarks = to_lines(replace(snapshot, losses=()), binaries, _EVERY_FILE)
        return None if remarks.gaps else lines
    return None
