"""When a series last ran, compared with readings of the clock around real processes."""

import contextlib
import os
import signal
import sqlite3
from pathlib import Path
from time import time

import pytest

from shmprof.control import Collector
from shmprof.profile.difference import subtract
from shmprof.profile.snapshot import merge
from tests.support.fleet import objects_in, pulled, push
from tests.support.processes import calls_in, wait_until


def until_of(snapshot):
    (series,) = snapshot.series
    return series.until


def asleep(driver):
    """The driver's own loop counts once more after it has answered."""
    wait_until(lambda: "(sleeping)" in Path(f"/proc/{driver.pid}/status").read_text())
    return driver


def rows(daemon, query):
    with contextlib.closing(sqlite3.connect(daemon.state / "totals.db")) as totals:
        return totals.execute(query).fetchall()


def test_it_follows_a_live_process_and_stays_where_that_ended(daemon, start):
    server = start(env=daemon.env).do("work 1")
    asked_at, live = time(), daemon.snapshot()
    assert asked_at <= until_of(live) <= live.taken_at
    killed_at = time()
    server.kill()
    ended = daemon.snapshot()
    assert killed_at <= until_of(ended) <= time()
    daemon.stop()
    assert until_of(daemon.start().snapshot()) == until_of(ended)
    for combined in (merge([live, ended]), merge([ended, live]), subtract(ended, live)):
        assert until_of(combined) == until_of(ended)


@pytest.mark.parametrize("backing", ["memfd", "file"])
def test_a_process_that_ends_while_the_daemon_is_down_keeps_the_time_of_the_stop(
    start_daemon, start, backing
):
    daemon = start_daemon(backing=backing)
    server = start(env=daemon.env).do("work 1")
    daemon.stop()  # This saves the counts, so the process is idle at the next stop.
    daemon.start()
    assert time() <= until_of(daemon.snapshot())
    stopping_at = time()
    daemon.stop()
    stopped_at = time()
    os.kill(server.pid, signal.SIGKILL)
    os.waitid(os.P_PID, server.pid, os.WEXITED | os.WNOWAIT)  # its pid stays, as a zombie's
    assert stopping_at <= until_of(daemon.start().snapshot()) <= stopped_at


def test_a_crash_leaves_the_time_of_the_last_checkpoint_that_changed(start_daemon, start):
    daemon = start_daemon(backing="file", config="checkpoint_every = 0.01")
    idle = asleep(start(env=daemon.env | {"SHMPROF_NAME": "idle"}).do("work 1"))
    busy = start(env=daemon.env | {"SHMPROF_NAME": "busy"}).do("work 1")

    def saved():
        return set(rows(daemon, "SELECT region, reading FROM marks"))

    def await_checkpoints():
        for _ in range(3):
            before = saved()
            busy.do("work 1")
            wait_until(lambda before=before: saved() != before)
        return saved()

    first = await_checkpoints()
    working_at = time()
    assert len({region for region, _ in await_checkpoints() - first}) == 1
    daemon.kill()
    killed_at = time()
    idle.kill()
    busy.kill()
    one, other = daemon.start().snapshot().series
    assert other.since < other.until < working_at < one.until < killed_at


def test_a_window_bounds_it_and_idle_windows_still_share_a_roster(daemon, start):
    server = start(env=daemon.env).do("work 1")
    with Collector.connect(daemon.socket) as collector:
        for name in ("busy", "idle", "quiet"):
            collector.start_window(name)
            if name == "busy":
                server.do("work 1")
            assert time() <= until_of(collector.snapshot(window=name)) <= time()
            stopping_at = time()
            stopped_at = collector.stop_window(name).stopped_at
            assert stopping_at <= until_of(collector.snapshot(window=name)) <= stopped_at
    assert len(rows(daemon, "SELECT hash FROM rosters")) == 1


def test_counts_in_a_window_show_that_a_process_ran_in_it_despite_a_crash(start_daemon, start):
    daemon = start_daemon(backing="file")
    server = start(env=daemon.env).do("work 1")
    with Collector.connect(daemon.socket) as collector:
        window = collector.start_window("open")
    daemon.kill()
    server.do("work 1").kill()
    assert until_of(daemon.start().snapshot(window="open")) == window.started_at


def test_a_store_learns_of_counts_and_of_the_end_but_not_of_idleness(daemon, start):
    server = asleep(start(env=daemon.env).do("work 1"))
    pushing_at = time()
    push(daemon)
    pushed_at = time()
    push(daemon)
    assert pushing_at <= until_of(pulled()) <= pushed_at
    assert len(objects_in()) == 1
    killed_at = time()
    server.kill()
    push(daemon)
    pushed_at = time()
    push(daemon)
    assert killed_at <= until_of(pulled()) <= pushed_at
    assert (len(objects_in()), calls_in(pulled())["handler"]) == (2, 1)
