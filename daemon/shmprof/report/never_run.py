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
from shmprof.formats.python import module as python
from shmprof.formats.remarks import some_of, title_of
from shmprof.formats.totals import calls_by_definition
from shmprof.profile.progress import tracked
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.report.coverage import Coverage, Function

# A release's number in a file name: server-1.2, libweb.so.3, or cargo's tests-0123456789abcdef.
_RELEASE = re.compile(r"[-_](v\d+|\d+\.\d+)(\.\d+)*(?=\.so|$)|(?<=\.so)[.\d]+$|-[0-9a-f]{16}$")
_EVERY_FILE = ("/*", "*")


def find_never_run(
    snapshot: Snapshot, binaries: Sequence[str], rules: PathRules
) -> tuple[Coverage, list[Function]]:
    """Also returns the coverage of the newest builds."""
    roots = _python_roots(snapshot)
    newest, older = _split(snapshot, roots)
    # It keeps the older manifests, so that their binaries are not taken for ones that never ran.
    lines, remarks = to_lines(newest, binaries, rules)
    coverage = Coverage.of(snapshot, lines, remarks)
    paths_of: defaultdict[str, set[str]] = defaultdict(set)
    unreadable: list[str] = []
    for path, symbol in _ran_in(older, snapshot, binaries, unreadable):
        paths_of[_key(symbol)].add("/" + re.sub(r"^(\.*/)+", "", path))
    if unreadable:
        remarks.gaps.append(
            f"an older build of {some_of(set(unreadable))} cannot be read whole, so a function "
            "that ran only there may be listed. `shmprof show` says why"
        )

    project = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in lines])
    calls = {file.path: calls_by_definition(file.counts) for file in coverage.files}
    candidates: dict[tuple[str, tuple[int, str]], Function | None] = {}
    for function in coverage.functions():
        path = function.file.path
        own = _in_package(path, roots) if path.endswith(".py") else os.path.relpath(path, project)
        place = (function.line, base_name(function.symbol))
        is_running = (function.line, function.symbol) in function.file.counts.running
        ran = (
            calls[path][place]
            or is_running
            or any(
                other == "/" or other.endswith(f"/{own}") or path.endswith(other)
                for other in paths_of.get(_key(function.symbol), ())
            )
        )
        candidates[path, place] = None if ran else candidates.get((path, place), function)
    return coverage, [function for function in candidates.values() if function]


def _key(symbol: str) -> str:
    """Rust names a generic function that nothing uses with `_` for its types."""
    return re.sub(r"::<.*>$|@\d+$", "", demangle(symbol))


def _python_roots(snapshot: Snapshot) -> list[str]:
    """The longest first."""
    roots: list[str] = []
    for series in snapshot.series:
        if series.layout.format == python.FORMAT:
            with contextlib.suppress(ShmprofError):
                module = python.decode(series, snapshot.manifests[series.layout.build])
                roots += (module.roots or ()) if isinstance(module, python.Process) else ()
    return sorted(set(roots), key=len, reverse=True)


def _in_package(path: str, roots: list[str]) -> str:
    """A Python file's path from what was to be measured, or else from above its package."""
    top = next((root for root in roots if path.startswith(root.rstrip("/") + "/")), None)
    if top is None:
        top = os.path.dirname(path)
        while top != "/" and os.path.exists(os.path.join(top, "__init__.py")):
            top = os.path.dirname(top)
    return os.path.relpath(path, top)


def _split(snapshot: Snapshot, roots: list[str]) -> tuple[Snapshot, Snapshot]:
    """A build is older if one of the same binary or Python file first attached later."""

    def unit(series: Series) -> tuple[str, ...]:
        path = os.fsdecode(series.paths[-1]) if series.paths else series.layout.build
        if series.layout.format != python.FORMAT:
            is_binary = series.paths and not path.endswith(".gcda")
            return series.layout.format, _RELEASE.sub("", title_of(series)) if is_binary else path
        module = python.decode(series, snapshot.manifests[series.layout.build])
        if isinstance(module, python.Process):
            return "process", series.source.name
        return "file", series.source.name, _in_package(module.path, roots)

    units = {series.key: unit(series) for series in snapshot.series}
    first_attach = {series.layout.build: series.since for series in snapshot.by_build()}
    in_order = sorted(snapshot.series, key=lambda series: first_attach[series.layout.build])
    current = set({units[series.key]: series.layout.build for series in in_order}.values())
    parts = (
        tuple(series for series in snapshot.series if (series.layout.build in current) == wanted)
        for wanted in (True, False)
    )
    newest, older = (replace(snapshot, series=part) for part in parts)
    return newest, older


def _ran_in(
    older: Snapshot, whole: Snapshot, binaries: Sequence[str], unreadable: list[str]
) -> Iterator[tuple[str, str]]:
    """Each function that ran, with as much of its path as is known."""
    keys = (series.key for series in whole.series)
    listed = dict(zip(keys, list_functions(whole, binaries), strict=True)) if older.series else {}
    for series in tracked(older.series, "Reading older builds"):
        functions, path = listed[series.key], ""
        if functions.kind.startswith("unreadable"):
            unreadable.append(title_of(series))
        elif series.layout.format == python.FORMAT:
            module = python.decode(series, whole.manifests[series.layout.build])
            path = module.path if isinstance(module, python.SourceFile) else ""
        elif lines := _lines_of(replace(older, series=(series,)), binaries):
            for path, file in lines.items():
                yield from (
                    (path, name)
                    for (at, name), count in file.functions.items()
                    if count or (at, name) in file.running
                )
            continue
        for name, count in zip(functions.names, functions.counts, strict=True):
            if count and demangle(name).startswith(UNNAMED):
                unreadable.append(title_of(series))
            elif count:
                file_name = split_file(name)[0]
                yield path or ("" if file_name.endswith(".gcda") else file_name), name


def _lines_of(snapshot: Snapshot, binaries: Sequence[str]) -> Lines | None:
    """None unless all of it can be mapped."""
    with contextlib.suppress(ShmprofError):
        lines, remarks = to_lines(replace(snapshot, losses=()), binaries, PathRules(_EVERY_FILE))
        return None if remarks.gaps else lines
    return None
