"""The children of a process that forks often add to the counts of earlier ones."""

import contextlib
import os
import signal
import sqlite3

import pytest

from shmprof.control import Collector
from shmprof.profile.snapshot_file import load
from shmprof.protocol.errors import RefusedError
from shmprof.protocol.region import POOL_CLOSED, POOL_OPEN
from tests.client.test_sandboxes import OWN_CALLS, OWN_FORK_CALLS, documented_calls
from tests.support.commands import NOBODY, run
from tests.support.compilers import CLANG, call_numbers
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.pools import CHILDREN_BEFORE, get_pool, pools_of
from tests.support.processes import calls_in, loss_kinds, wait_until

GCC = Gcc(MAIN_GCC).cc


@pytest.fixture
def server(daemon, start):
    return get_pool(daemon, start(env=daemon.env))


def calls_and_losses(daemon, function="handler"):
    snapshot = daemon.snapshot()
    return calls_in(snapshot)[function], loss_kinds(snapshot)


@pytest.mark.parametrize("compiler", [CLANG, GCC])
def test_a_fork_server_is_exact_with_few_descriptors(start_daemon, start, build, compiler):
    daemon = start_daemon(prefix=["prlimit", "--nofile=256"])
    server = start(build.driver(compiler=compiler), env=daemon.env).do("setup")
    server.do("serve 2000 8 work 10")
    snapshot = daemon.snapshot()
    calls = calls_in(snapshot)
    assert (calls["handler"], calls["setup"], snapshot.losses) == (20_000, 1, ())
    assert snapshot.series[0].runs == 2001
    daemon.wait_for_folds(left=2)
    assert [header.seats <= 9 for header in pools_of(daemon)] == [True]


@pytest.mark.parametrize(
    ("compiler", "mode", "threads"),
    [
        (CLANG, "--coverage", False),
        (CLANG, "--pgo", False),
        (GCC, "--pgo", False),
        (GCC, "--coverage", True),
        (CLANG, "--coverage", True),
    ],
)
@pytest.mark.breadth
def test_seats_hold_what_regions_of_their_own_would(daemon, start, build, compiler, mode, threads):
    """This includes values, lanes, and what a child's own forks record for the repair of lines."""
    program = build.crew(compiler=compiler, mode=mode, threads=threads)
    commands = "serve 6 2 hot 3,cold 1,together 1 50,work 2,serve 2 1 work 1"
    pooled = get_pool(daemon, start(program, env=daemon.env | {"SHMPROF_NAME": "pooled"}))
    plain = start(program, env=daemon.env | {"SHMPROF_NAME": "plain"})
    plain.do("status")
    daemon.forget()
    pooled.do(commands)
    plain.do(commands)
    assert len(pools_of(daemon)) == 1
    assert pools_of(daemon)[0].seatings == 18
    ours, theirs = (daemon.snapshot(name=name) for name in ("pooled", "plain"))
    assert calls_in(ours) == calls_in(theirs)
    assert (calls_in(ours)["toil"], ours.series[0].runs) == (300, 18)
    if mode == "--pgo":
        assert daemon.targets(name="pooled") == daemon.targets(name="plain")


@pytest.mark.parametrize("threads", [False, True])
def test_what_a_child_inherits_leaves_out_the_earlier_children_of_its_seat(
    daemon, start, build, threads
):
    """The repair of lines adds those counts again, so they must be the process's own history."""
    server = get_pool(daemon, start(build.crew(threads=threads), env=daemon.env))
    server.do("serve 3 1 work 1000", "serve 3 1 work 1000", "serve 2 1 work 1000003,serve 1 1 pid")
    (series,) = daemon.snapshot().series
    counters, inherited = series.segments["counters"], series.segments["inherited"]
    assert set(inherited[counters == 2_006_006].tolist()) == {2_000_006}


def test_children_that_run_together_never_share_a_seat(daemon, server):
    server.do("serve 40 4 close_all,work 1000000")
    assert calls_and_losses(daemon) == (40_000_000, [])


def test_a_child_that_has_closed_its_descriptors_keeps_its_seat(daemon, server):
    server("fork")
    server.do("close_all", "serve 5 1 work 1")
    server("_exit 0")
    assert calls_and_losses(daemon) == (5, [])


def test_a_seat_outlives_a_kill(daemon, server):
    child = server("fork")
    server.do("work 3")
    os.kill(child, signal.SIGKILL)
    assert server.answer() == signal.SIGKILL
    server.do("serve 2 1 work 1")
    assert (calls_and_losses(daemon), pools_of(daemon)[0].seats) == ((5, []), 1)


def test_children_in_another_pid_namespace_take_no_seat(root, daemon, server):
    server.do("new_pid_namespace")
    assert server("fork") == 1
    server.do("serve 3 1 work 1")
    assert (calls_and_losses(daemon), pools_of(daemon)[0].seats) == ((3, []), 0)


def test_a_seated_child_is_listed_and_cannot_be_selected_alone(daemon, server):
    server.do("work 1", "serve 1 1 work 20")
    child = server("fork")
    assert [process.pid for process in daemon.ps().processes] == [server.pid, child]
    assert [process.pid for process in daemon.ps(pid=child).processes] == [child]
    assert daemon.calls(pid=server.pid)["handler"] == 1
    with pytest.raises(RefusedError, match="its parent forks often"):
        daemon.snapshot(pid=child)
    server.do("work 300", "name other", "work 4000")
    assert daemon.calls(pid=child)["handler"] == 4000
    assert daemon.calls(name="driver")["handler"] == 321


def test_workers_that_stay_get_regions_of_their_own(daemon, start):
    server = start(env=daemon.env)
    server.tell("children 80 pause")
    wait_until(lambda: len(daemon.ps().processes) == 81)
    assert (pools_of(daemon), len(daemon.held_regions())) == ([], 81)


def test_libraries_that_children_load_take_room_once(daemon, server, build):
    def used_after(children):
        load = f"load 0 {build.plugin()},call 0 2"
        server.do(f"serve {children} 1 {load},unload 0,{load}")
        return pools_of(daemon)[0].newest_entry

    assert used_after(1) == used_after(30)
    assert calls_and_losses(daemon, "plugin_work") == (124, [])
    assert sorted(one.runs for one in daemon.snapshot().series) == [31, 32 + CHILDREN_BEFORE]


def test_a_seat_follows_the_libraries_of_the_parent(daemon, server, build):
    for number, plugin in enumerate([build.plugin(), build.plugin("-DPADDING=9000")]):
        server.do(f"load {number} {plugin}", f"serve 3 1 call {number} 1,work 1")
    server.do("unload 0", "serve 3 1 call 1 1,work 1")
    assert (calls_and_losses(daemon, "plugin_work"), daemon.calls()["handler"]) == ((9, []), 9)
    assert pools_of(daemon)[0].seats == 1


def test_a_switch_ends_the_pool(daemon, server):
    server.do("serve 2 1 work 1", "name other", "serve 3 1 work 1")
    daemon.wait_for_folds(left=1)
    assert [daemon.calls(name=name)["handler"] for name in ("driver", "other")] == [2, 3]
    assert (pools_of(daemon), daemon.snapshot().losses) == ([], ())


def test_a_pool_that_is_seldom_used_is_closed(start_daemon, start):
    daemon = start_daemon(config="checkpoint_every = 0.05")
    server = get_pool(daemon, start(env=daemon.env))
    wait_until(lambda: pools_of(daemon)[0].pool == POOL_CLOSED)
    child = server("fork")
    server.do("work 2")
    daemon.wait_for_folds(left=2)
    assert (daemon.calls(pid=child)["handler"], daemon.snapshot().losses) == (2, ())


def test_a_refused_pool_is_not_used(start_daemon, start):
    daemon = start_daemon(config="[limits]\nregions_per_user = 3")
    server = start(env=daemon.env).do(f"serve {CHILDREN_BEFORE - 1} 1 pid")
    daemon.wait_for_folds(left=1)
    others = [start(env=daemon.env).do("status") for _ in range(2)]
    server.do("serve 1 1 pid")
    assert loss_kinds(daemon.snapshot()) == ["refused"]
    others.pop().kill()
    server.do("serve 2 1 work 1")
    assert (daemon.calls()["handler"], pools_of(daemon)) == (2, [])
    assert [loss.times for loss in daemon.snapshot().losses] == [1]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_children_count_on_while_the_daemon_restarts(daemon, server, number):
    daemon.wait_for_folds(left=2)
    server.do("serve 3 1 work 1")
    daemon.stop(number)
    server.do("serve 400 2 work 1")
    daemon.start()
    server.do("serve 5 1 work 1")
    assert calls_and_losses(daemon) == (408, [])
    assert [(one.pool, one.seatings) for one in pools_of(daemon)] == [(POOL_OPEN, 408)]


def test_children_leave_a_pool_that_a_restarted_daemon_cannot_find(daemon, server):
    daemon.wait_for_folds(left=2)
    server.do("serve 3 1 work 1")
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state / "processes.db")) as records, records:
        records.execute("UPDATE regions SET inode = '1' WHERE pid = 0")
    daemon.start()
    server.do("serve 4 1 work 1")
    assert calls_and_losses(daemon) == (7, ["unrecovered"])
    daemon.wait_for_folds(left=2)
    with Collector.connect(daemon.socket) as collector:
        with collector.window("later"):  # a seated child may still be counting there
            server.do("work 0")
        assert loss_kinds(collector.snapshot(window="later")) == ["unrecovered"]


def test_the_documented_system_calls_are_enough_for_a_pool(daemon, start):
    calls = OWN_CALLS + OWN_FORK_CALLS + documented_calls("Any fork")
    calls += documented_calls("Fork while attached")
    server = start(env=daemon.env).do(f"allow_only {call_numbers(*set(calls))}")
    get_pool(daemon, server).do("serve 4 2 serve 2 1 work 1")
    assert (calls_and_losses(daemon), pools_of(daemon)[0].seatings) == ((8, []), 12)


def test_a_child_with_no_descriptors_and_no_daemon_seats_its_own_children(root, daemon, server):
    os.mkdir("empty")
    server("fork")
    server.do("close_all", "chroot empty", f"setuid {NOBODY}", "serve 300 3 work 1000")
    assert calls_and_losses(daemon) == (300_000, [])
    assert pools_of(daemon)[0].seats <= 5


def test_a_supplied_region_needs_room_only_for_the_children_that_run_at_once(build, start):
    with open("region", "wb") as region:
        region.truncate(3 * start()("size"))
    run(build.driver(), "attach_region region,serve 500 2 work 1000")
    snapshot = load("region")
    assert (calls_in(snapshot)["handler"], snapshot.losses) == (500_000, ())
    assert snapshot.series[0].runs == 501
