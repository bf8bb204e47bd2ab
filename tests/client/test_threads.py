"""Attaching, switching and forking while four threads count. The program keeps its own tally."""

import os
import threading
from collections import Counter
from pathlib import Path

import pytest

from tests.support.commands import run
from tests.support.processes import calls_in
from tests.support.stock import stock_calls

VARIANTS = {
    "O0": ["-O0"],
    "O2": ["-O2"],
    "atomic": ["-O2", "-DONE_FUNCTION", "-fprofile-update=atomic"],
    "lanes": ["-O2", "-DONE_FUNCTION"],
}
WORKERS = [f"work{index}" for index in range(4)]


def built(build, variant):
    return build("threads", "threads.c", *VARIANTS[variant], threads=variant == "lanes")


def tally(output, variant):
    counts = [int(word) for word in output.split()[:4]]
    return Counter(
        {"work0": sum(counts)}
        if "-DONE_FUNCTION" in VARIANTS[variant]
        else dict(zip(WORKERS, counts, strict=True))
    )


def of_workers(calls):
    return Counter({name: calls.get(name, 0) for name in WORKERS})


class Watcher(threading.Thread):
    """Takes snapshots all the time, and notes any word that is tagged, wrapped or has shrunk."""

    def __init__(self, daemon):
        super().__init__()
        self.source, self.faults, self.snapshots, self.stopping = daemon, [], 0, False

    def run(self):
        previous = 0
        while not self.stopping:
            for series in self.source.snapshot().series:
                words = series.segments["counters"]
                if (words >> 56).any() or (words < previous).any():
                    self.faults.append((previous, words))
                previous = words
                self.snapshots += 1


@pytest.mark.timeout(900)
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.breadth
def test_a_late_attach_loses_and_invents_nothing(daemon, build, variant):
    attaches = int(os.environ.get("ATTACHES", "100"))
    program = built(build, variant)
    watcher = Watcher(daemon)
    watcher.start()
    wrong, before = 0, Counter()
    try:
        for _ in range(attaches):
            expected = before + tally(run(program, daemon.socket).stdout, variant)
            before = of_workers(daemon.calls())
            wrong += before != expected
    finally:
        watcher.stopping = True
        watcher.join()
    assert (wrong, watcher.faults, daemon.snapshot().losses) == (0, [], ())
    assert watcher.snapshots > attaches / 2


@pytest.mark.wide
@pytest.mark.parametrize("variant", VARIANTS)
def test_after_switching_and_detaching_every_count_is_in_one_place(start_daemon, build, variant):
    program = built(build, variant)
    first, second = start_daemon("first"), start_daemon("second", backing="file")
    # More swaps than there are tags.
    steps = [first.socket, second.socket, first.socket, "detach", second.socket, "detach"] * 25
    expected = Counter()
    for number in range(3):
        env = {"LLVM_PROFILE_FILE": f"{number}.profraw"}
        expected += tally(run(program, *steps, env=env).stdout, variant)
    places = [first.calls(), second.calls(), stock_calls(*Path().glob("*.profraw"))]
    assert all(place["work0"] for place in places)
    assert sum(map(of_workers, places), Counter()) == expected
    assert first.snapshot().losses == second.snapshot().losses == ()


@pytest.mark.parametrize("variant", ["O0", "lanes"])
def test_a_fork_during_an_attach_counts_everything_once(daemon, build, variant):
    program = built(build, variant)
    expected, forks = Counter(), 0
    for _ in range(40):
        output = run(program, "fork", daemon.socket).stdout
        expected += tally(output, variant)
        forks += int(output.split()[4])
    snapshot = daemon.snapshot()
    calls = calls_in(snapshot)
    assert (of_workers(calls), calls["in_child"], calls["main"]) == (expected, forks, 40)
    assert forks
    assert snapshot.losses == ()
