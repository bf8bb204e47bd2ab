"""
Mending one function's flow, so that no arc is below zero.

An arc is raised along a cycle, which keeps every block balanced. The cycle may also run backwards
over arcs, which lowers them. The cheapest one is taken, by prices that say what should change last.
"""

import heapq
import math
from dataclasses import dataclass

from shmprof.languages.gcov.graphs import ENTRY, EXIT, FAKE, ON_TREE

_DERIVED, _RAISED, _LOWERED, _CALLS, _WHETHER_IT_RAN = 1, 2, 4, 1000, 1_000_000
_LARGEST = 2**62


@dataclass
class Arc:
    """One that `is_free` may be below zero."""

    source: int
    target: int
    flags: int
    is_free: bool
    count: int

    def offer(self, step: int) -> tuple[int, float]:
        """The price of a change by `step`, 1 or -1, and how many of them can be had for it."""
        if self.is_free or (step > 0 and self.count < 0):
            return _DERIVED, math.inf
        if self.flags & FAKE and self.target == EXIT:
            return _DERIVED, math.inf if step > 0 else self.count
        if self.count == (0 if step > 0 else 1):
            return _WHETHER_IT_RAN, math.inf if step > 0 else 1
        counted = _RAISED if step > 0 else _LOWERED
        price = _CALLS if self.source == ENTRY else _DERIVED if self.flags & ON_TREE else counted
        return price, math.inf if step > 0 else self.count - 1


Steps = dict[int, list[tuple[int, Arc, int]]]


def repair_flow(arcs: list[Arc], was_called: bool) -> None:
    """If the counts are too far from any flow, as only damage can make them, they become zero."""
    steps: Steps = {}
    for arc in arcs:
        steps.setdefault(_block(arc.source), []).append((_block(arc.target), arc, 1))
        steps.setdefault(_block(arc.target), []).append((_block(arc.source), arc, -1))
    if not all(_raise(arc, steps) for arc in arcs) or any(abs(a.count) > _LARGEST for a in arcs):
        for arc in arcs:
            arc.count = 0
    entries = [arc for arc in arcs if arc.source == ENTRY]
    if was_called and entries and not any(arc.count for arc in entries):
        entry = min(entries, key=lambda arc: arc.flags & FAKE)
        entry.count -= 1
        _raise(entry, steps)  # which fails for an endless loop with no call in it
        entry.count += 1


def _block(number: int) -> int:
    return ENTRY if number == EXIT else number


def _raise(arc: Arc, steps: Steps) -> bool:
    for _ in range(4 * len(steps)):
        if arc.count >= 0 or arc.is_free:
            return True
        path = _cheapest_path(steps, _block(arc.target), _block(arc.source))
        if path is None:
            return False
        amount = int(min([-arc.count, *(other.offer(step)[1] for other, step in path)]))
        for other, step in [*path, (arc, 1)]:
            other.count += step * amount
    return False


def _cheapest_path(steps: Steps, start: int, end: int) -> list[tuple[Arc, int]] | None:
    best, came_by, queue = {start: 0}, {}, [(0, start)]
    while queue and queue[0][1] != end:
        cost, block = heapq.heappop(queue)
        for after, arc, step in steps[block] if cost == best[block] else []:
            price, room = arc.offer(step)
            if room > 0 and cost + price < best.get(after, math.inf):
                best[after], came_by[after] = cost + price, (block, arc, step)
                heapq.heappush(queue, (cost + price, after))
    if not queue:
        return None
    path = []
    while end != start:
        end, arc, step = came_by[end]
        path.append((arc, step))
    return path
