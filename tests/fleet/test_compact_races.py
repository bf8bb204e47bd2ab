"""Totals stay exact wherever a compaction stops, and whatever happens between two of its steps."""

import itertools
import shutil
import threading
import time
from pathlib import Path

import pytest

from shmprof.control import Collector
from shmprof.fleet.objects import Objects
from tests.soak.compaction import Soak
from tests.support.fleet import compact, objects_in, pulled, push, queried
from tests.support.history import DAY, HOUR, History, midnight
from tests.support.processes import calls_in

CHANGES = ("put", "put_if_absent", "delete")
READS = ("get", "get_range", "under", "children", "folders")
JAN_30 = midnight("2025-01-30")
# `make test` tries every sixth step, and `make test-wide` the others.
SIXTHS = [0, *(pytest.param(one, marks=pytest.mark.wide) for one in range(1, 6))]


class CrashError(Exception):
    pass


def crash(*_):
    raise CrashError


def totals():
    return calls_in(pulled())["handler"], {row[0]: row[3] for row in queried("hottest")}["handler"]


def interrupted(action, requests, step, interruption):
    """Run `interruption` before the action's request of that number. False if there is none."""
    steps, lock, reached = itertools.count(), threading.Lock(), []

    def hook(real):
        def hooked(self, what, *rest):
            with lock:
                is_due = what and not reached and next(steps) == step
                reached.extend([True] * bool(is_due))
            if is_due:
                interruption()
            return real(self, what, *rest)

        return hooked

    with pytest.MonkeyPatch.context() as patch:
        for name in requests:
            patch.setattr(Objects, name, hook(getattr(Objects, name)))
        action()
    return bool(reached)


def fresh_stores(recorded, first):
    """For every sixth step, a store whose month has a packed day and an unpacked one."""
    history = History(recorded)
    retry = history.push("a", JAN_30, has_loss=True)
    compact("2025-01-31")
    history.upload(retry)
    for host in "ab":
        history.push(host, JAN_30 + DAY, has_loss=True)
    shutil.copytree("store", "start")
    tally = history.tally
    for step in itertools.count(first, 6):
        shutil.rmtree("store")
        shutil.copytree("start", "store")
        history.tally = list(tally)
        yield step, history


def assert_finished(history):
    """Each table has its rows and its ledger in the last day, and a notice in each of its days."""
    compact()
    assert totals() == (history.calls(),) * 2
    assert len(list(Path("store").rglob("*.pack"))) == 1
    assert [len(objects_in(kind=kind)) for kind in ("deltas", "counts", "losses")] == [4, 4, 4]


@pytest.mark.parametrize("first", SIXTHS)
def test_a_compaction_can_stop_before_any_change(recorded, first):
    for step, history in fresh_stores(recorded, first):
        try:
            interrupted(compact, CHANGES, step, crash)
            break
        except CrashError:
            assert totals() == (history.calls(),) * 2
            assert_finished(history)
    assert step > 15


@pytest.mark.wide
@pytest.mark.parametrize("first", SIXTHS)
def test_a_second_compaction_with_another_delta_can_overtake_at_any_change(recorded, first):
    for step, history in fresh_stores(recorded, first):

        def overtake(history=history):
            history.push("late", JAN_30 + DAY + 1)
            compact()

        if not interrupted(compact, CHANGES, step, overtake):
            break
        assert totals() == (history.calls(),) * 2
        assert_finished(history)
    assert step > 15


@pytest.mark.parametrize("first", SIXTHS)
def test_a_whole_compaction_can_come_before_any_read_of_a_pull(recorded, first):
    for step, history in fresh_stores(recorded, first):

        def pull(history=history):
            assert calls_in(pulled())["handler"] == history.calls()

        if not interrupted(pull, READS, step, compact):
            break
    assert step > 12


def test_a_compaction_can_come_between_a_querys_listings_of_rows_and_of_ledgers(
    history, monkeypatch
):
    def is_ledger(path):
        return path.name.endswith("_ledger.parquet")

    now = time.time
    for hours in range(3):
        monkeypatch.setattr(time, "time", lambda late=hours * (HOUR + 60): now() + late)
        earlier = set(objects_in(kind="counts"))
        waiting = compact(grace=HOUR).waiting
        for has_ledgers_first in (False, True):
            shutil.copytree("store", seen := f"seen-{hours}-{has_ledgers_first}")
            for path in set(objects_in(kind="counts")) - earlier:
                if is_ledger(path) == has_ledgers_first:
                    Path(seen, path.relative_to("store")).unlink()
            rows = queried("hottest", seen)
            assert {row[0]: row[3] for row in rows}.get("handler") == history.calls()
    assert not waiting


@pytest.mark.parametrize("missing", ["", ".delta", ".parquet"])
def test_a_host_retries_a_delta_that_was_compacted_whole_or_in_part(daemon, start, missing):
    for name in ("web", "job"):
        start(env=daemon.env | {"SHMPROF_NAME": name}).do("work 5")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(CrashError):
        patch.setattr(Collector, "delivered", crash)
        push(daemon)
    if missing:
        objects_in(kind="deltas" if missing == ".delta" else "counts")[0].unlink()
    compact()
    assert push(daemon).objects >= 3
    assert totals() == (10, 10)
    assert compact().merged == bool(missing)
    assert totals() == (10, 10)


@pytest.mark.wide
def test_real_compactions_race_and_are_killed_beside_a_pull(recorded, here, network):
    assert Soak(here, network, (here / "store").as_uri(), recorded, seed=1).run(6).total() >= 6
