"""Each count reaches a store once, whatever happens on the way."""

import itertools
import mmap
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from shmprof.control import Collector
from shmprof.fleet.objects import Objects
from shmprof.protocol.errors import RefusedError
from tests.support.client import PAGE, RawClient, manifest, region_bytes
from tests.support.commands import NOBODY, error_of, run, shmprof
from tests.support.fleet import Service, duckdb_rows, objects_in, pulled, push
from tests.support.processes import calls_in, loss_kinds, wait_until
from tests.support.users import as_user

ADMINS = 4242


def handled(store="store", **choice):
    return calls_in(pulled(store, **choice))["handler"]


class CrashError(Exception):
    pass


def test_only_what_is_new_travels_and_a_manifest_travels_once(start_daemon, start):
    first, second = start_daemon("first"), start_daemon("second")
    server = start(env=first.env).do("work 3")
    assert push(first).objects == 4
    assert push(first).objects == 0
    written = {path: path.stat().st_ino for path in objects_in(kind="")}
    server.do("work 4")
    start(env=second.env).do("work 5")
    assert (push(first).objects, push(second, host="other").objects) == (2, 2)
    assert written == {path: path.stat().st_ino for path in written}
    assert (handled(), pulled().series[0].runs) == (12, 2)


def test_a_process_that_comes_and_goes_between_two_pushes_is_in_the_second(daemon, build):
    for amount in (1, 10):
        run(build.driver(), f"work {amount}", env=daemon.env)
        daemon.wait_for_folds()
        push(daemon)
    assert handled() == 11


def test_counters_that_change_under_the_daemons_mapping_are_cut_once(daemon):
    length = 1 << 17  # from this size on, the daemon reads a region in place
    region = region_bytes([1] * length)
    with RawClient(daemon.socket) as client, ThreadPoolExecutor(1) as pool:
        client.attach(described=manifest(length), size=len(region))
        client.write(region)
        words = np.frombuffer(mmap.mmap(client.region.fileno(), 0), np.uint64, length, 2 * PAGE)
        pushes = pool.submit(lambda: [push(daemon) for _ in range(10)])
        while not pushes.done():
            words += 1
        assert len(pushes.result()) == 10
        push(daemon)
    assert np.array_equal(pulled().series[0].segments["counters"], words)


def test_a_crash_after_any_object_is_completed_with_the_same_bytes(daemon, start, monkeypatch):
    servers = [start(env=daemon.env | {"SHMPROF_NAME": name}) for name in ("a", "b")]
    put, bytes_of, tally = Objects.put, {}, 0

    def put_and_crash(self, key, data):
        assert bytes_of.setdefault(key, data) == data
        put(self, key, data)
        if next(steps) == last:
            raise CrashError

    monkeypatch.setattr(Objects, "put", put_and_crash)
    for last in (0, 1, 2, 3, 0, 1, 2, 3, 4):  # noqa: B007
        tally += sum(server("work 5") + 5 for server in servers)
        steps = itertools.count()
        with pytest.raises(CrashError):
            push(daemon)
    daemon.kill()
    steps, last = itertools.count(), None
    push(daemon.start())
    assert handled() == tally
    query = shmprof("sql", "hottest", "--engine", "duckdb", "--from", "store").stdout
    assert ["handler", "", "calls", tally] in [row[:4] for row in duckdb_rows(query)]


def test_a_host_that_is_imaged_anew_adds_to_what_it_pushed_before(daemon, build):
    run(build.driver(), "work 7", env=daemon.env)
    push(daemon)
    daemon.stop()
    shutil.rmtree(daemon.state)
    run(build.driver(), "work 2", env=daemon.start().env)
    push(daemon)
    assert handled() == 9


def test_a_region_lost_after_a_push_hides_no_later_counts(daemon, start, build):
    server = start(env=daemon.env).do("work 100")
    push(daemon)
    daemon.kill()
    server.kill()
    run(build.driver(), "work 3", env=daemon.start().env)
    push(daemon)
    assert (handled(), loss_kinds(pulled())) == (103, ["unrecovered"])


def test_a_count_that_dips_and_comes_back_is_not_pushed_again(daemon):
    with RawClient(daemon.socket) as client:
        client.attach(described=manifest(2))
        for words in ([10, 1], [4, 2], [11, 3]):
            client.write(region_bytes(words))
            push(daemon)
    assert [list(words) for words in pulled().series[0].segments.values()] == [[11, 3]]


def test_a_moved_store_gets_nothing_twice_and_a_new_one_gets_all(daemon, start):
    server = start(env=daemon.env).do("work 3")
    push(daemon)
    os.rename("store", "moved")
    server.do("work 4")
    push(daemon, f"file://{os.getcwd()}/moved/")
    push(daemon)
    assert (handled("moved"), handled(), len(objects_in("moved"))) == (7, 7, 2)
    Path("store/shmprof-store.json").unlink()
    assert "has lost its shmprof-store.json" in error_of("push", "--to", "store", env=daemon.env)


def test_a_new_directory_is_private_and_one_that_exists_keeps_its_mode(daemon):
    Path("shared").mkdir()
    Path("shared").chmod(0o750)
    for store, mode in (("new", 0o700), ("shared", 0o750)):
        push(daemon, store)
        assert os.stat(store).st_mode & 0o777 == mode


def test_agents_that_race_while_a_program_counts_push_it_once(daemon, start):
    server = start(env=daemon.env).do("work 1")
    server.tell("work 60000000")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: push(daemon), range(30)))
    server.answer()
    push(daemon)
    assert handled() == 60000001


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_work_deaths_restarts_and_pushes_adds_up(start_daemon, start, seed):
    daemon, dice = start_daemon(backing="file"), random.Random(seed)
    servers, tally = [start(env=daemon.env).do("work 0")], 0
    for _ in range(60):
        amount = dice.randrange(1, 1000)
        match dice.choices(
            ["work", "fork", "start", "kill", "push", "restart"], [9, 3, 3, 3, 9, 1]
        ):
            case ["work"]:
                tally += dice.choice(servers)("work", amount) + amount
            case ["fork"]:  # in turn, since children that share their parent's counters would race
                tally += dice.choice(servers)("serially 2 work", amount) + 2 * amount
            case ["start"]:
                servers.append(start(env=daemon.env).do("work 0"))
            case ["kill"] if len(servers) > 1:
                servers.pop(dice.randrange(len(servers))).kill()
            case ["push"]:
                push(daemon)
            case ["restart"]:
                daemon.stop()
                daemon.start()
    push(daemon)
    (ours,), (local,) = pulled().series, daemon.snapshot().series
    assert (handled(), ours.runs, ours.peak_sum) == (tally, local.runs, local.peak_sum)
    assert {name: list(words) for name, words in ours.segments.items()} == {
        name: list(words) for name, words in local.segments.items()
    }


def test_forgetting_takes_nothing_from_the_store_and_names_what_it_never_got(daemon, start, build):
    run(build.driver(), "work 1", env=daemon.env)
    daemon.wait_for_folds()
    push(daemon)
    daemon.forget()
    server = start(env=daemon.env).do("work 10")
    push(daemon)
    assert (handled(), loss_kinds(pulled())) == (11, [])
    server.do("work 100")
    daemon.forget()
    server.do("work 2")
    push(daemon)
    assert (handled(), loss_kinds(pulled())) == (13, ["forgotten"])


def test_forgetting_one_process_neither_repeats_nor_hides_the_others(daemon, start):
    gone, other = start(env=daemon.env), start(env=daemon.env).do("work 1")
    for _ in range(2):
        gone.do("work 1000")
        push(daemon)
        other.do("work 10")
        daemon.forget(pid=gone.pid)
        push(daemon)
    assert handled() == 2021


def test_a_pending_delta_outlasts_its_series(daemon, build):
    push(daemon)
    run(build.driver(), "work 6", env=daemon.env)
    with Collector.connect(daemon.socket) as collector:
        (cursor,) = collector.status().cursors
        assert collector.cut(cursor.name, cursor.place, "host")
        assert not collector.cut(cursor.name, cursor.place, "host")
        collector.forget()
    push(daemon)
    assert handled() == 6


def test_a_loss_is_counted_once_and_named_in_every_period_that_it_spoils(daemon, start, build):
    server = start().do(f"load 0 {build.plugin()}", "unload 0", f"attach {daemon.socket}")
    push(daemon)
    middle = round(pulled().taken_at * 1000) + 1
    assert push(daemon).objects == 0
    server.do("work 1")
    push(daemon)
    assert [(loss.kind, loss.times) for loss in pulled().losses] == [("dropped", 1)]
    assert loss_kinds(pulled(since=middle)) == ["dropped"]
    query = "SELECT name, kind, sum(times) FROM 'store/v1/losses/*/*.parquet' GROUP BY ALL"
    assert duckdb_rows(query) == [["driver", "dropped", 1]]


def wait_for_retention(daemon):
    """A stopped window expires by age too."""
    with Collector.connect(daemon.socket) as collector:
        with collector.window("clock"):
            daemon.wait_for_folds()
        wait_until(lambda: not collector.windows())


@pytest.mark.wide
def test_age_spares_what_is_not_pushed_until_it_is_or_the_cursor_goes(start_daemon, build):
    daemon = start_daemon(config="[retention]\nage = 0.1")
    push(daemon)
    push(daemon, "abandoned")
    run(build.driver(), "work 5", env=daemon.env)
    with RawClient(daemon.socket) as client:
        client.attach()
    wait_for_retention(daemon)
    push(daemon)
    assert (handled(), loss_kinds(pulled())) == (5, ["unfinished"])
    wait_for_retention(daemon)
    assert daemon.calls()["handler"] == 5
    lines = shmprof("cursor", "list", env=daemon.env).stdout.splitlines()
    shmprof("cursor", "drop", next(x for x in lines if "abandoned" in x).split()[0], env=daemon.env)
    wait_until(lambda: not daemon.calls())
    run(build.driver(), "work 1", env=daemon.env)
    push(daemon)
    assert handled() == 6


@pytest.mark.wide
def test_age_spares_counts_for_a_store_that_has_never_answered(start_daemon, build, network):
    daemon = start_daemon(config="[retention]\nage = 0.1")
    env = daemon.env | {"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}
    env |= {"AWS_ACCESS_KEY_ID": "identity", "AWS_SECRET_ACCESS_KEY": "password"}
    failed = network.shmprof("push", "--to", "s3://b/x", "--patience", 0, env=env, status=1)
    assert "Connection refused" in failed.stderr
    run(build.driver(), "work 5", env=daemon.env)
    wait_for_retention(daemon)
    assert daemon.calls()["handler"] == 5
    with Collector.connect(daemon.socket) as collector:
        collector.cut("its-id", "s3://b/x", "host")
        assert [cursor.name for cursor in collector.status().cursors] == ["its-id"]


ROOM_FOR_TWO = "[retention]\nsize = 10_000"


def fold_in_turn(daemon, *names):
    for name in names:
        with RawClient(daemon.socket) as client:
            client.attach(name, described=manifest(512))
            client.write(region_bytes([2**50] * 512))
        daemon.wait_for_folds()


def pulled_losses():
    return sorted((loss.source.name, loss.kind, loss.times) for loss in pulled().losses)


def test_an_eviction_is_the_stores_loss_only_if_it_came_before_the_push(start_daemon):
    daemon = start_daemon(config=ROOM_FOR_TWO)
    fold_in_turn(daemon, b"pushed")
    push(daemon)
    fold_in_turn(daemon, b"late", b"third", b"fourth")
    wait_until(lambda: len(daemon.snapshot().losses) == 2)
    push(daemon)
    assert pulled_losses() == [("late", "evicted", 1)]


@pytest.mark.wide
def test_a_new_store_is_told_once_of_what_was_evicted_before_its_first_push(start_daemon):
    daemon = start_daemon(config=ROOM_FOR_TWO)
    fold_in_turn(daemon, b"first", b"second", b"third")
    wait_until(lambda: daemon.snapshot().losses)
    push(daemon)
    push(daemon)
    assert pulled_losses() == [("first", "evicted", 1)]


@pytest.mark.wide
def test_a_store_that_answers_late_is_told_of_what_went_while_it_was_awaited(start_daemon):
    daemon = start_daemon(config=ROOM_FOR_TWO)
    with Collector.connect(daemon.socket) as collector:
        collector.hold(os.path.abspath("store"))
    fold_in_turn(daemon, b"first", b"second", b"third")
    wait_until(lambda: daemon.snapshot().losses)
    daemon.forget(name="second")
    push(daemon)
    assert pulled_losses() == [("first", "evicted", 1), ("second", "forgotten", 1)]


def test_a_manifest_that_trips_its_reader_holds_nothing_up(daemon, build, monkeypatch):
    run(build.driver(), "work 4", env=daemon.env)
    with monkeypatch.context() as patch:
        patch.setattr("shmprof.fleet.catalogues.list_functions", lambda *_: 1 / 0)
        push(daemon)
    assert handled() == 4
    assert duckdb_rows("SELECT kind FROM 'store/v1/losses/*/*.parquet'") == [["unlisted"]]


@pytest.mark.wide
def test_a_large_cut_comes_in_several_deltas(daemon):
    words = [2**50] * (1 << 21)
    for name in (b"a", b"b", b"c"):
        with RawClient(daemon.socket) as client:
            region = region_bytes(words)
            client.attach(name, described=manifest(len(words)), size=len(region))
            client.write(region)
    push(daemon)
    assert len({path.name for path in objects_in()}) == 2
    assert [int(w.min()) for one in pulled().series for w in one.segments.values()] == [2**50] * 3


def test_users_share_baselines_and_see_only_their_own_deltas(root, daemon, build):
    run(build.driver(), "work 1", env=daemon.env)
    run(build.driver(), "work 20", env=daemon.env, user=NOBODY)
    with as_user(NOBODY):
        user = Collector.connect(daemon.socket)
    with user, Collector.connect(daemon.socket) as admin:
        user.cut("store", "place", "host")
        own = user.pending("store")
        assert calls_in(own.snapshot)["handler"] == 20
        user.delivered(own.id)
        admin.cut("store", "place", "host")
        delta = admin.pending("store")
        assert calls_in(delta.snapshot)["handler"] == 1
        assert user.pending("store") is None
        assert [cursor.owner for cursor in user.status().cursors] == [NOBODY]
        user.delivered(delta.id)
        user.drop_cursor("store")
        assert admin.pending("store").id == delta.id
        admin.delivered(delta.id)
        assert (admin.cut("store", "place", "host"), admin.pending("store")) == (True, None)


def test_a_delta_that_its_user_may_no_longer_read_does_not_hold_that_user_up(
    root, start_daemon, build
):
    daemon = start_daemon(config=f"[access]\nadmin_group = {ADMINS}")
    run(build.driver(), "work 1", env=daemon.env)
    with as_user(NOBODY, [ADMINS]), Collector.connect(daemon.socket) as admin:
        admin.cut("store", "place", "host")
    run(build.driver(), "work 20", env=daemon.env, user=NOBODY)
    with as_user(NOBODY):
        user = Collector.connect(daemon.socket)
    with user, Collector.connect(daemon.socket) as other:
        assert (user.pending("store"), user.cut("store", "place", "host")) == (None, True)
        assert calls_in(user.pending("store").snapshot)["handler"] == 20
        assert calls_in(other.pending("store").snapshot)["handler"] == 1


def test_cursors_are_limited_and_checked(start_daemon):
    daemon = start_daemon(config="[limits]\ncursors_per_user = 1")
    push(daemon)
    with pytest.raises(RefusedError, match="cursors_per_user"):
        push(daemon, "another")
    with Collector.connect(daemon.socket) as collector, pytest.raises(RefusedError, match="bytes"):
        collector.cut("", "place", "host")
    assert "there is no cursor x" in error_of("cursor", "drop", "x", env=daemon.env)


def test_an_agent_outlasts_its_daemon_and_pushes_once_more_on_sigterm(daemon, start):
    server = start(env=daemon.env).do("work 1")
    daemon.stop()
    command = ["push", "--to", "store", "--every", "1h"]
    with Service(*command, ready="Trying again", env=daemon.env) as agent:
        daemon.start()
        agent.wait_for("pushed 1 series")
        server.do("work 2")
        assert agent.stop() == 0
    assert handled(hosts={os.uname().nodename}) == 3


def test_an_agent_pushes_by_the_clock(daemon, start):
    server = start(env=daemon.env).do("work 1")
    with Service("push", "--to", "store", "--every", 0.05, ready="pushed", env=daemon.env):
        server.do("work 2")
        wait_until(lambda: handled() == 3)
