"""A snapshot's Python files as lines, or as coverage.py's data file."""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from shmprof.formats.lines import FileLines, Lines, PathRules
from shmprof.formats.python.module import NO_FILES, Arc, SourceFile
from shmprof.formats.python.selection import note_late_attach, select_files
from shmprof.formats.remarks import Remarks, some_of
from shmprof.profile.snapshot import Snapshot


def export_lines(
    snapshot: Snapshot, binaries: Sequence[str], rules: PathRules, remarks: Remarks
) -> Lines:
    """By recorded path. A file that the rules will leave out is not looked at, and has no lines."""
    from shmprof.formats.python.statements import Parser  # other formats do without coverage.py

    selected = select_files(snapshot, rules, remarks)
    lines = Lines({one.file.path: FileLines() for one in selected})
    kept = [one for one in selected if rules.keeps(one.file.path)]
    if not kept:
        return lines
    parser, unparsed = Parser(), []
    for path, file, is_on_disk in kept:
        parsed = parser.by_statement(file, path) if is_on_disk else None
        unparsed += [path] if is_on_disk and not parsed else []
        lines[file.path] = _as_lines(parsed or file, (parsed and parsed.arcs) or Counter())
    consequence = "so their lines are those of the bytecode that ran, and they have no branches"
    if absent := [one.path for one in kept if not one.is_on_disk]:
        remarks.gaps.append(
            f"these files are missing or have changed since they ran, {consequence}: "
            f"{some_of(absent)}. Point --path-map at the sources that ran"
        )
    if unparsed:
        remarks.gaps.append(
            f"Python {sys.version_info.major}.{sys.version_info.minor} cannot parse these files, "
            f"{consequence}: {some_of(unparsed)}. Run shmprof with the program's Python, or export "
            "--format coveragepy"
        )
    late = [one.path for one in kept if lines[one.file.path].unknown]
    note_late_attach(late, "any that have not run since are left out", remarks)
    return lines


def _as_lines(file: SourceFile, branches: Counter[Arc]) -> FileLines:
    unknown = {line for line in file.unknown if file.hits.get(line) == 0}
    lines = FileLines(unknown=unknown, is_counted=file.is_counted)
    lines.lines.update({line: count for line, count in file.hits.items() if line not in unknown})
    names: set[str] = set()
    for function, count in sorted(file.calls.items(), key=lambda item: item[0].first):
        # lcov knows a function by its name alone, and a property's accessors share theirs.
        name = function.name + f"@{function.first}" * (function.name in names)
        names.add(name)
        lines.functions[function.body, name] = count
    ordered = sorted(branches, key=lambda arc: (arc[0], arc[1] < 0, arc[1]))
    for start, arcs in groupby(ordered, key=lambda arc: arc[0]):
        for number, arc in enumerate(() if start in unknown else arcs):
            count = branches[arc]
            lines.branches[start, 0, number] = count if file.is_counted else min(count, 1)
    return lines


def export_coveragepy(snapshot: Snapshot, rules: PathRules, remarks: Remarks) -> bytes:
    """It holds raw lines or arcs, which the coverage.py that reads it makes sense of."""
    from coverage import CoverageData

    found = {one.file.path: one for one in select_files(snapshot, rules, remarks)}
    if not found:
        raise NO_FILES
    kept = [one for _, one in rules.select(found)]
    if garbled := [one.path for one in kept if not _is_text(one.path)]:
        remarks.gaps.append(f"left out, since coverage.py needs paths in UTF-8: {some_of(garbled)}")
        kept = [one for one in kept if _is_text(one.path)]
    if changed := [one.path for one in kept if not one.is_on_disk and os.path.exists(one.path)]:
        remarks.gaps.append(
            f"these files have changed since they ran, so coverage.py would show the wrong lines: "
            f"{some_of(changed)}. Point --path-map at the sources that ran"
        )
    late = [one.path for one in kept if any(not one.file.hits[line] for line in one.file.unknown)]
    note_late_attach(late, "coverage.py shows them as missed", remarks)

    with tempfile.TemporaryDirectory(prefix="shmprof-") as directory:
        data = CoverageData(os.path.join(directory, "data"))
        if all(one.file.arcs is not None for one in kept):
            data.add_arcs({one.path: _arcs_for_all_lines(one.file) for one in kept})
        else:
            data.add_lines({one.path: list(+one.file.hits) for one in kept})
        data.touch_files([one.path for one in kept])
        data.write()
        with open(data.data_filename(), "rb") as file:
            return file.read()


def _is_text(path: str) -> bool:
    return not any("\ud800" <= char <= "\udfff" for char in path)


def _arcs_for_all_lines(file: SourceFile) -> list[Arc]:
    """coverage.py knows of a line only through an arc, if need be from the line to itself."""
    arcs = list(file.arcs or ())
    reached = {line for arc in arcs for line in arc}
    return arcs + [(line, line) for line in +file.hits if line not in reached]
