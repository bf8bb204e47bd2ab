"""
From lines that have code to coverage.py's statements and branches, so that totals equal its own:
a statement counts at its first line, and docstrings and excluded code do not count. A branch
that `# pragma: no branch` excuses counts as taken.
"""

import bisect
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from shmprof.languages.python.module import Arc, Function, SourceFile

if TYPE_CHECKING:
    from shmprof.languages.python.parsing import Parse


def by_statement(file: SourceFile, parse: "Parse") -> SourceFile:
    """Its arcs are then the branches, taken or not."""
    firsts, possible = parse.firsts, set(parse.statements)
    hits: dict[int, int] = {}
    for line, count in sorted(file.hits.items()):
        first = firsts.get(line, line)
        if first in possible and not hits.get(first):  # its first line need not have code
            hits[first] = count
    statements, empty, calls = sorted(hits), set(parse.empty), {}
    for (name, first, body, last), count in file.calls.items():
        at = bisect.bisect_left(statements, firsts.get(body, body))
        if at < len(statements) and statements[at] <= last and first not in empty:
            calls[Function(name, first, statements[at], last)] = count
    arcs = None if file.arcs is None else _branches(parse, file.arcs)
    unknown = {firsts.get(line, line) for line in file.unknown}
    return replace(file, hits=Counter(hits), calls=Counter(calls), arcs=arcs, unknown=unknown)


def _branches(parse: "Parse", arcs: Counter[Arc]) -> Counter[Arc]:
    """A negative line stands for the exit from the code that starts there."""
    firsts = parse.firsts | {-line: -first for line, first in parse.firsts.items()}
    jumps, branches = dict(parse.jumps), dict.fromkeys(parse.branches, 0)

    def translate(arc: Arc) -> Iterable[Arc]:
        start, end = arc
        return jumps.get(arc, [(firsts.get(start, start), firsts.get(end, end))])

    for arc, count in arcs.items():
        # Twice, as coverage.py does: a `with` may be known by a line that the first pass gives.
        for once in translate(arc):
            for twice in translate(once):
                if twice in branches:
                    branches[twice] += count
    excused = set(parse.excused)
    return Counter({arc: count or int(arc[0] in excused) for arc, count in branches.items()})
