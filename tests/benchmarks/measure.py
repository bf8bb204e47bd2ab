"""Timing, and one row of the table."""

import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.commands import run


class Row(NamedTuple):
    work: str
    ours: str
    against: str = ""
    result: str = ""
    target: str = ""
    met: bool | None = None
    floor: str = ""


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def timed(*command, **options):
    return lambda: seconds(lambda: run(*command, **options))


def timed_imports(libraries, output=None):
    """
    A Python that only imports these, with the settings of our commands. With `output`, it then
    replaces a copy of that file, as durably as a command would.
    """
    code = f"import gc, os, sys; gc.disable(); import {libraries}; gc.freeze()"
    if output:
        code += "; old = sys.argv[1]; new = open(old + '.new', 'wb', 0)"
        code += "; new.write(open(old, 'rb').read()); os.fsync(new.fileno())"
        code += "; os.replace(new.name, old + '.copy')"
    return timed(sys.executable, "-c", code, output or "", env={"OPENBLAS_NUM_THREADS": "1"})


def monitor_floor(source, env):
    """The variables that start a Python under monitor_floor/sitecustomize.py."""
    paths = [Path(__file__).with_name("monitor_floor"), env["PYTHONPATH"]]
    return {"PYTHONPATH": ":".join(map(str, paths)), "FLOOR_SOURCE": source}


def check_monitor_floor(source):
    """Python goes on without a sitecustomize that fails."""
    (source / ".floor").unlink()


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


def _median_ratio(above, below):
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def _row(work, ours, peer_name, peer, floor, at_best, *verdict):
    own, theirs, least = (
        duration(statistics.median(one)) if one else "" for one in (ours, peer, floor)
    )
    return Row(work, own, f"{theirs} {peer_name}", *verdict, least + at_best)


def ratio_row(work, ours, peer_name, peer, most=None, floor=()):
    """The median of the rounds' ratios, which may be `most` at the most."""
    ratio = _median_ratio(ours, peer)
    verdict = (f"{ratio:.3f} times", f"at most {most}" if most else "", most and ratio <= most)
    at_best = f", {_median_ratio(floor, peer):.2f} times" if floor and floor != peer else ""
    return _row(work, ours, peer_name, peer, floor, at_best, *verdict)


def speed_row(work, ours, peer_name, peer, least, floor=()):
    ratio = _median_ratio(peer, ours)
    verdict = (f"{ratio:.1f} times faster", f"at least {least}", ratio >= least)
    at_best = f", {_median_ratio(peer, floor):.1f} times faster" if floor else ""
    return _row(work, ours, peer_name, peer, floor, at_best, *verdict)
