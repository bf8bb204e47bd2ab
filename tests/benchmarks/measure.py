"""Timing, and one row of the table."""

import statistics
import time
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    ours: str
    against: str = ""
    result: str = ""
    target: str = ""
    met: bool | None = None


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def alternate(rounds, *measurements):
    """Take turns, so that a busy moment of the machine hits all alike. Returns each one's list."""
    results = [[] for _ in measurements]
    for round_number in range(rounds):
        order = list(enumerate(measurements))
        for index, measure in order[:: -1 if round_number % 2 else 1]:
            results[index].append(measure())
    return results


def duration(value):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if value >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e6:.0f} µs"


def ratio_row(work, ours, peer_name, peer, most=None):
    """The median of the rounds' ratios, which may be `most` at the most."""
    ratio = statistics.median(a / b for a, b in zip(ours, peer, strict=True))
    times = [duration(statistics.median(values)) for values in (ours, peer)]
    target = f"at most {most}" if most else ""
    return Row(
        work,
        times[0],
        f"{times[1]} {peer_name}",
        f"{ratio:.3f} times",
        target,
        most and ratio <= most,
    )
