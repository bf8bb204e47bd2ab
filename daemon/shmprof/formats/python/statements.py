"""
From lines that have code to coverage.py's statements and branches, so that totals equal its own:
a statement counts at its first line, and docstrings and excluded code do not count.
"""

import warnings
from collections import Counter
from dataclasses import replace

from coverage import Coverage
from coverage.exceptions import CoverageException
from coverage.plugin import FileReporter
from coverage.python import PythonFileReporter

from shmprof.formats.python.module import Arc, SourceFile
from shmprof.protocol.errors import ShmprofError


class Parser:
    """Heeds what coverage.py's configuration in the current directory excludes."""

    def __init__(self) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                self._coverage = Coverage(data_file=None)
        except CoverageException as error:
            raise ShmprofError(
                f"coverage.py's configuration is not valid: {error}",
                "Correct it, or export from another directory.",
            ) from error

    def by_statement(self, file: SourceFile, path: str) -> SourceFile | None:
        """Its arcs are then the branches, taken or not. None if the file cannot be parsed."""
        reporter = PythonFileReporter(path, self._coverage)
        try:
            with warnings.catch_warnings(action="ignore"):
                statements = reporter.lines() & reporter.translate_lines(file.hits)
            arcs = None if file.arcs is None else _branches(reporter, file.arcs)
        except (CoverageException, SyntaxError, ValueError, RecursionError):
            return None
        hits = Counter({line: file.hits[line] for line in statements})
        for line, count in sorted(file.hits.items()):
            (first,) = reporter.translate_lines([line])
            if first in statements and not hits[first]:  # its first line need not have code
                hits[first] = count
        calls = {
            function._replace(body=min(body)): count
            for function, count in file.calls.items()
            if (body := _statements_between(reporter, statements, function.body, function.last))
        }
        unknown = reporter.translate_lines(file.unknown)
        return replace(file, hits=hits, calls=Counter(calls), arcs=arcs, unknown=unknown)


def _statements_between(
    reporter: FileReporter, statements: set[int], start: int, end: int
) -> set[int]:
    return statements & reporter.translate_lines(range(start, min(end, max(statements | {0})) + 1))


def _branches(reporter: FileReporter, arcs: Counter[Arc]) -> Counter[Arc]:
    exits, excluded = reporter.exit_counts(), reporter.excluded_lines()
    branches = Counter(
        {arc: 0 for arc in reporter.arcs() if exits.get(arc[0], 0) > 1 and arc[1] not in excluded}
    )
    for arc, count in arcs.items():
        # Twice, as coverage.py does: a `with` may be known by a line that the first pass gives.
        for branch in reporter.translate_arcs(reporter.translate_arcs([arc])) & branches.keys():
            branches[branch] += count
    excused = reporter.no_branch_lines()
    return Counter({arc: count or int(arc[0] in excused) for arc, count in branches.items()})
