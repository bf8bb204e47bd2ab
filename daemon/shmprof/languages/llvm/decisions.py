"""
MC/DC: which conditions have been shown to decide an outcome alone.

The conditions of a decision form a graph, and each path through it has a bit in the function's
bitmap. A condition is shown to decide if two paths that were taken have different outcomes, and
differ in no other condition that both evaluate.
"""

import bisect
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shmprof.languages.llvm.ranges import DECISION, EXPANSION, Counted
from shmprof.mapping.coverage import Rows, as_rows
from shmprof.profile.arrays import Indices
from shmprof.protocol.errors import MalformedError

_OUTCOME = 0  # what follows a condition that ends a path
_TRUE, _FALSE = range(2)
_FIRST_WITH_DENSE_BITS = 10  # the raw version of LLVM 19
# A step is one comparison of two paths, and a move in a graph costs several.
_MOST_STEPS, _WALK = 1 << 23, 8


class _Condition(NamedTuple):
    id: int
    next: list[int]
    view: int
    start: int
    file: int
    anchor: int
    is_folded: list[bool]


class _Decision(NamedTuple):
    view: int
    start: int
    end: int
    bit: int
    size: int


class _Path(NamedTuple):
    """Each condition's id is a bit in both sets."""

    evaluated: int
    true: int
    outcome: int


class _Budget:
    """Bounds the work on a map whose decisions are larger than a compiler makes them."""

    def __init__(self, steps: int) -> None:
        self._left = steps

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise MalformedError("its map has a decision with too many paths")


def condition_rows(counted: Counted, is_wanted: NDArray[np.bool_]) -> Rows:
    """
    By file, line, decision and condition. Conditions have the numbers that llvm-cov shows, as in C1
    and C2. A constant one is left out.
    """
    ranges, branches, profile = counted.ranges, counted.branches, counted.profile
    if not len(branches := branches[(branches["id"] > 0) & is_wanted[branches["file"]]]):
        return as_rows((), 5)
    conditions = _by_function(branches, _Condition._fields)
    columns = ("view", "start", "end", "count", "detail")
    decisions = _by_function(ranges[ranges["kind"] == DECISION], columns)
    expansions = _by_function(ranges[ranges["kind"] == EXPANSION], ("detail", "view", "start"))
    budget = _Budget(_MOST_STEPS + 1024 * len(branches))
    taken = _taken if profile.raw_version >= _FIRST_WITH_DENSE_BITS else _taken_in_llvm_18
    shown: defaultdict[tuple[int, ...], dict[int, bool]] = defaultdict(dict)
    for function, own in conditions.items():
        start, length = counted.places[function][["bitmap_start", "bitmap_length"]].item()
        bitmap = profile.bitmap[start : start + length]
        bits = np.flatnonzero(np.unpackbits(bitmap, bitorder="little"))
        parents = {view: (outer, at) for view, outer, at in expansions[function]}
        listed = [_Decision(*row) for row in decisions[function]]
        repeats: Counter[tuple[int, ...]] = Counter()
        for decision, graph in _group([_Condition(*row) for row in own], listed, parents, budget):
            deciding = _deciding(list(taken(graph, decision.bit, bits, budget)), budget)
            place = (graph[1].file, graph[1].anchor, decision.start)
            repeats[place] += 1
            found = shown[*place, repeats[place]]
            in_order = sorted(graph.values(), key=lambda one: (one.id > 1, one.view, one.start))
            for number, one in enumerate(in_order, 1):
                if not any(one.is_folded):
                    found[number] = found.get(number) or bool(deciding >> one.id & 1)
    rows, numbers = [], Counter[tuple[int, int]]()
    for (file, anchor, *_), found in sorted(shown.items()):
        line = (file, anchor >> 32)
        rows += [(*line, numbers[line], *item) for item in sorted(found.items())]
        numbers[line] += 1
    return as_rows(rows, 5)


def _by_function(table: NDArray[np.void], columns: tuple[str, ...]) -> dict[int, list[Any]]:
    groups = defaultdict(list)
    for function, *row in zip(
        *(table[one].tolist() for one in ("function", *columns)), strict=True
    ):
        groups[function].append(row)
    return groups


def _group(
    conditions: list[_Condition],
    decisions: list[_Decision],
    parents: dict[int, tuple[int, int]],
    budget: _Budget,
) -> Iterator[tuple[_Decision, dict[int, _Condition]]]:
    """A condition belongs to the innermost decision around it, or around the macro it is in."""
    graphs: dict[_Decision, dict[int, _Condition]] = {one: {} for one in decisions}
    by_view = defaultdict(list)
    for one in sorted(decisions, key=lambda one: (one.start, -one.end)):
        by_view[one.view].append(one)

    def around(view: int, at: int) -> Iterator[_Decision]:
        while True:
            budget.spend(_WALK)
            own = by_view[view]
            for index in reversed(range(bisect.bisect(own, at, key=lambda one: one.start))):
                budget.spend(_WALK)
                if at < own[index].end:
                    yield own[index]
            if view not in parents:
                return
            view, at = parents[view]

    for condition in conditions:
        free = (
            one
            for one in around(condition.view, condition.start)
            if condition.id not in graphs[one]
        )
        if owner := next(free, None):
            graphs[owner][condition.id] = condition
    for decision, graph in graphs.items():
        if sorted(graph) == list(range(1, decision.size + 1)) and graph:
            yield decision, graph


def _number_paths(graph: dict[int, _Condition]) -> tuple[dict[tuple[int, int], int], int]:
    """
    What each arm adds to the number of a path, as LLVM works it out, and how many paths exist.
    """
    waiting = Counter(target for one in graph.values() for target in one.next)
    if waiting[1] or waiting.keys() - graph.keys() - {_OUTCOME}:
        raise MalformedError("its map has a decision that leads nowhere")
    widths, offsets, endings, queue = Counter({1: 1}), {}, [], deque([1])
    while queue:
        one = graph[queue.popleft()]
        for arm in (_FALSE, _TRUE):
            if (target := one.next[arm]) == _OUTCOME:
                endings.append((one.id, arm))
                continue
            offsets[one.id, arm] = widths[target]
            widths[target] += widths[one.id]
            waiting[target] -= 1
            queue += [target] * (not waiting[target])
    total = 0
    for ending in sorted(endings, key=lambda ending: -widths[ending[0]]):
        offsets[ending] = total
        total += widths[ending[0]]
    if len(offsets) != 2 * len(graph):
        raise MalformedError("its map has a decision that goes in a circle")
    return offsets, total


def _taken(
    graph: dict[int, _Condition], end: int, bits: Indices, budget: _Budget
) -> Iterator[_Path]:
    """
    The paths of those `bits` that lie just before `end`. There can be billions of others, so each
    is found from its number, by going back from its outcome.
    """
    offsets, total = _number_paths(graph)
    ways_in = defaultdict(list)
    for (source, arm), offset in offsets.items():
        ways_in[graph[source].next[arm]].append((offset, source, arm))
    if len(bits) and total > end:
        raise MalformedError("its map has a decision with more paths than bits")
    for bit in _between(bits, max(end - total, 0), end):
        at, number, evaluated, true, arms = _OUTCOME, bit - (end - total), 0, 0, []
        while at != 1:
            budget.spend(_WALK)
            ways = ways_in[at]  # they were numbered in this order
            offset, at, arm = ways[bisect.bisect(ways, number, key=lambda way: way[0]) - 1]
            number -= offset
            evaluated, true = evaluated | 1 << at, true | (arm == _TRUE) << at
            arms.append(arm)
        yield _Path(evaluated, true, arms[0])


def _taken_in_llvm_18(
    graph: dict[int, _Condition], byte: int, bits: Indices, budget: _Budget
) -> Iterator[_Path]:
    """There a path is numbered by its true conditions, from the start of a byte."""
    _number_paths(graph)
    for bit in _between(bits, 8 * byte, 8 * byte + (1 << min(len(graph), 32))):
        at, evaluated, true = 1, 0, (bit - 8 * byte) << 1
        while at != _OUTCOME:
            budget.spend(_WALK)
            evaluated, arm = evaluated | 1 << at, _TRUE if true >> at & 1 else _FALSE
            at = graph[at].next[arm]
        if not true & ~evaluated:
            yield _Path(evaluated, true, arm)


def _between(bits: Indices, first: int, end: int) -> list[int]:
    found: list[int] = bits[slice(*bits.searchsorted([first, end]))].tolist()
    return found


def _deciding(paths: list[_Path], budget: _Budget) -> int:
    deciding, failing = 0, [path for path in paths if path.outcome == _FALSE]
    for one in (path for path in paths if path.outcome == _TRUE):
        budget.spend(len(failing))
        for other in failing:
            difference = (one.true ^ other.true) & one.evaluated & other.evaluated
            deciding |= difference if difference.bit_count() == 1 else 0
    return deciding
