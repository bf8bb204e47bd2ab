"""A Python file's counts in the terms of every language."""

import bisect
import re
from collections import Counter
from itertools import groupby

from shmprof.languages.python.module import Arc, Function, SourceFile
from shmprof.mapping import coverage
from shmprof.mapping.arms import EXIT, JUMP, pack_arm
from shmprof.mapping.coverage import FileCoverage, as_rows

_DEF = re.compile(rb"\s*(async\s+)?def\s")


def as_coverage(file: SourceFile, branches: Counter[Arc], text: bytes | None) -> FileCoverage:
    unknown = frozenset(line for line in file.unknown if file.hits.get(line) == 0)
    lines = sorted(item for item in file.hits.items() if item[0] not in unknown)
    hit = [line for line, count in lines if count]
    functions, names = [], set[str]()
    texts = text.splitlines() if text and b"@" in text else []
    for function, count in sorted(file.calls.items(), key=lambda item: item[0].first):
        # lcov knows a function by its name alone, and a property's accessors share theirs.
        name = function.name + f"@{function.first}" * (function.name in names)
        names.add(name)
        has_run = bool(count) or function.first in file.waiting or _has_own_hit(function, file, hit)
        above = enumerate(texts[function.first - 1 : function.body], function.first)
        head = next((line for line, own in above if _DEF.match(own)), function.first)
        functions.append(
            coverage.Function(function.body, name, function.last, count, has_run, head=head)
        )
    rows, arms = [], []
    ordered = sorted(branches, key=lambda arc: (arc[0], arc[1] < 0, arc[1]))
    for start, arcs in groupby(ordered, key=lambda arc: arc[0]):
        for number, arc in enumerate(() if start in unknown else arcs):
            count = branches[arc]
            rows.append((start, 0, number, count if file.is_counted else min(count, 1)))
            arms.append((start, number, pack_arm(EXIT) if arc[1] < 0 else pack_arm(JUMP, arc[1])))
    return FileCoverage(
        as_rows(lines, 2),
        as_rows(rows, 4),
        sorted(functions),
        unknown=unknown,
        is_counted=file.is_counted,
        arm_rows=as_rows(arms, 3),
    )


def _has_own_hit(function: Function, file: SourceFile, hit: list[int]) -> bool:
    """Its first line proves nothing, since that may be the line of its `def` too."""
    lines = hit[bisect.bisect(hit, function.body) : bisect.bisect(hit, function.last)]
    inner = (
        [one for one in file.calls if function.body <= one.first <= function.last] if lines else []
    )
    inner = [one for one in inner if one != function]
    return any(all(not one.body <= line <= one.last for one in inner) for line in lines)
