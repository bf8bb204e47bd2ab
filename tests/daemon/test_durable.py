"""Restarts, kills, checkpoints, and a state directory that is full or damaged."""

import os
import shutil

import pytest

from shmprof.daemon.state.database import Database, StateError
from shmprof.protocol.fields import Fields
from shmprof.transport.memory import create_memfd
from tests.soak.chaos import run_chaos
from tests.support.client import PAGE, RawClient, manifest, region_bytes
from tests.support.commands import error_of, run, shmprof
from tests.support.mounts import fill, small_disk
from tests.support.processes import database, loss_kinds, wait_until
from tests.support.stock import stock_calls

OFTEN = "checkpoint_every = 0.05"


@pytest.mark.parametrize("how", ["stop", "kill"])
@pytest.mark.breadth
def test_a_restart_keeps_totals_and_finds_running_processes(
    start_daemon, start, build, backing, how
):
    daemon = start_daemon(backing=backing)
    run(build.driver(), "work 1", env=daemon.env)
    daemon.wait_for_folds()
    server = start(env=daemon.env).do("work 2")
    child = server("fork")
    epoch = daemon.snapshot().series[0].epoch
    getattr(daemon, how)()
    server.do("work 4", "children 2 work 8")
    daemon.start()
    server.do("work 16", "children 1 work 32")
    assert [process.pid for process in daemon.ps().processes] == [server.pid, child]
    server.kill()
    daemon.wait_for_folds()
    snapshot = daemon.snapshot()
    assert (daemon.calls()["handler"], snapshot.losses, snapshot.series[0].epoch) == (71, (), epoch)
    assert not [*(daemon.state / "regions").iterdir(), *daemon.shared_memory()]


@pytest.mark.parametrize("backing", ["shm", "file"])
def test_a_named_region_outlasts_both_the_daemon_and_its_process(start_daemon, start, backing):
    daemon = start_daemon(backing=backing)
    server = start(env=daemon.env).do("work 2")
    daemon.kill()
    server.do("work 3").kill()
    assert (daemon.start().calls()["handler"], daemon.snapshot().losses) == (5, ())


def test_a_memfd_that_is_gone_leaves_its_checkpoint_and_is_named_everywhere(daemon, start):
    server = start(env=daemon.env).do("work 2")
    assert daemon.stop() == 0
    server.do("work 3").kill()
    daemon.start()
    for _ in ("held", "folded"):
        assert (daemon.calls()["handler"], loss_kinds(daemon.snapshot())) == (2, ["unrecovered"])
        for command in ("ps", "show"):
            assert f"may be missing (pid {server.pid})" in shmprof(command, env=daemon.env).stdout
        daemon.stop()
        daemon.start()
    export = ["export", "--format", "profdata", "-o", "out"]
    shmprof(*export, "--strict", env=daemon.env, status=1)
    assert not os.path.exists("out")
    assert "warning" in shmprof(*export, env=daemon.env).stderr


def test_checkpoints_replace_each_other_and_bound_what_a_kill_costs(start_daemon, start):
    daemon = start_daemon(config=OFTEN)
    server = start(env=daemon.env)
    for total in (100, 200, 300):
        server.do("work 100")
        wait_until(lambda total=total: checkpointed(daemon) == total)
    daemon.kill()
    server.do("work 1").kill()
    assert daemon.start().calls()["handler"] == 300


def checkpointed(daemon):
    """The largest counter of the one stored checkpoint."""
    with database(daemon, "totals.db") as totals:
        rows = totals.execute("SELECT reading FROM marks").fetchall()
    if not rows:
        return 0
    (series,) = Fields.unpack(rows[0][0][:-4]).records("series")
    return series.map_of("peak_sum", int)["counters"]


def test_children_that_were_still_in_the_queue_are_named(daemon, start):
    server = start(env=daemon.env).do("work 1", "children 1 work 1")
    daemon.wait_for_folds(left=1)
    daemon.freeze()
    server.do("serially 3 work 10")
    daemon.kill()
    snapshot = daemon.start().snapshot()
    assert [(loss.kind, loss.times) for loss in snapshot.losses] == [("undelivered", 3)]
    assert daemon.calls()["handler"] == 2


def test_sigterm_takes_the_children_that_are_still_in_the_queue(daemon, start):
    server = start(env=daemon.env).do("status")
    daemon.freeze()
    server.do("serially 30 work 1")
    assert daemon.stop() == 0
    assert (daemon.start().calls()["handler"], daemon.snapshot().losses) == (30, ())


def test_a_fold_that_was_committed_but_not_released_does_not_count_twice(start_daemon, start, here):
    daemon = start_daemon(backing="file")
    server = start(env=daemon.env).do("work 5")
    daemon.stop()
    server.kill()
    shutil.copytree(daemon.state, "before")
    daemon.start().wait_for_folds()
    daemon.stop()
    shutil.copy("before/processes.db", daemon.state)
    shutil.copytree("before/regions", daemon.state / "regions", dirs_exist_ok=True)
    assert daemon.start().calls()["handler"] == 5
    assert not os.listdir(daemon.state / "regions")


def test_after_a_power_cut_a_file_is_raised_to_its_checkpoint(start_daemon, start):
    daemon = start_daemon(backing="file")
    server = start(env=daemon.env).do("work 2")
    (region,) = (daemon.state / "regions").iterdir()
    on_disk = region.read_bytes()
    server.do("work 3")
    daemon.stop()
    server.kill()
    region.write_bytes(on_disk)
    with database(daemon, "processes.db") as records:
        records.execute("UPDATE regions SET boot = 'an earlier boot'")
    assert (daemon.start().calls()["handler"], loss_kinds(daemon.snapshot())) == (
        5,
        ["unrecovered"],
    )


def test_a_file_whose_record_was_lost_is_taken_back(start_daemon, start):
    daemon = start_daemon(backing="file")
    server = start(env=daemon.env).do("work 2")
    daemon.kill()
    server.kill()
    with database(daemon, "processes.db") as records:
        records.execute("DELETE FROM regions")
    (daemon.state / "journal").write_bytes(b"")
    assert daemon.start().calls(name="driver")["handler"] == 2


@pytest.mark.wide
def test_five_thousand_runs_take_the_room_of_fifty(daemon, start, build):
    launcher = start()

    def footprint_after(runs):
        loop = f"for n in $(seq {runs}); do {build.driver()} pid; done"
        launcher.do(f"spawn export SHMPROF_SOCKET={daemon.socket}; {loop}")
        daemon.wait_for_folds()
        shmprof("snapshot", "-o", "saved", env=daemon.env)
        descriptors = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
        daemon.stop()
        disk = sum(path.stat().st_size for path in daemon.state.rglob("*"))
        daemon.start()
        return descriptors, disk, os.path.getsize("saved") // 200

    few, many = footprint_after(50), footprint_after(4950)
    assert daemon.calls()["main"] == 5000
    assert all(large <= small + 1 for small, large in zip(few, many, strict=True))


def test_a_full_state_disk_refuses_new_processes_and_loses_nothing(
    root, start_daemon, start, build, here
):
    with small_disk(here / "daemon/state", "2m") as disk:
        daemon = start_daemon()
        run(build.driver(), "work 1", env=daemon.env)
        daemon.wait_for_folds()
        server = start(env=daemon.env).do("work 2")
        daemon.stop()
        daemon.start()
        fill(disk / "filler")

        refused = run(build.driver(), "work 100", env=daemon.env | {"SHMPROF_LOG": "stderr"})
        assert "Free space on its disk" in refused.stderr
        assert stock_calls("default.profraw")["handler"] == 100
        server.do("children 1 work 4", f"load 0 {build.plugin()}", "call 0 9").kill()
        wait_until(lambda: any("error: cannot write" in line for line in daemon.log))
        assert (daemon.calls()["handler"], loss_kinds(daemon.snapshot())) == (7, ["refused"])

        (disk / "filler").unlink()
        daemon.wait_for_folds()
        daemon.kill()
        assert (daemon.start().calls()["handler"], daemon.calls()["plugin_work"]) == (7, 9)
        daemon.stop()


def test_a_daemon_that_cannot_save_says_so_in_its_exit_status(root, start_daemon, start, here):
    with small_disk(here / "daemon/state", "2m") as disk:
        daemon = start_daemon()
        start(env=daemon.env).do("work 2")
        fill(disk / "filler")
        assert daemon.stop() == 1
        assert "stopped without saving everything" in daemon.log[-1]
        (disk / "filler").unlink()
        assert daemon.start().calls()["handler"] == 2
        daemon.stop()


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


DAMAGE = {
    "header": (lambda path: overwrite(path, 0, b"not a database"), "is damaged"),
    "page": (lambda path: overwrite(path, 8192, b"\xff" * 4096), "is damaged"),
    "cut": (lambda path: os.truncate(path, 6000), "is damaged"),
    "emptied": (lambda path: os.truncate(path, 0), "missing or empty"),
    "deleted": (os.unlink, "missing or empty"),
    "newer": (lambda path: overwrite(path, 60, (9).to_bytes(4, "big")), "version 9"),
    "foreign": (lambda path: overwrite(path, 68, b"else"), "another program"),
}


@pytest.mark.parametrize("name", ["totals.db", "processes.db"])
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.breadth
def test_a_damaged_database_stops_the_start_and_is_not_touched(daemon, build, name, damage):
    run(build.driver(), "work 1", env=daemon.env)
    daemon.stop()
    spoil, words = DAMAGE[damage]
    spoil(daemon.state / name)
    before = {path: path.read_bytes() for path in daemon.state.rglob("*") if path.is_file()}
    assert words in error_of(*daemon.arguments)
    assert {path: path.read_bytes() for path in before} == before


def test_a_damaged_value_is_an_error_and_is_never_added_to(daemon, build):
    for name in ("spoilt", "sound"):
        run(build.driver(), "work 1", env=daemon.env | {"SHMPROF_NAME": name})
    daemon.stop()
    query = "WHERE instr(source, CAST('spoilt' AS BLOB))"
    with database(daemon, "totals.db") as totals:
        totals.execute(f"UPDATE series SET counts = CAST(counts || x'00' AS BLOB) {query}")
        before = totals.execute(f"SELECT counts FROM series {query}").fetchall()
    daemon.start()
    for name in ("spoilt", "sound"):
        run(build.driver(), "work 1", env=daemon.env | {"SHMPROF_NAME": name})
    daemon.wait_for_folds(left=1)
    assert "totals.db is damaged" in error_of("show", env=daemon.env)
    assert daemon.calls(name="sound")["handler"] == 2
    with database(daemon, "totals.db") as totals:
        assert totals.execute(f"SELECT counts FROM series {query}").fetchall() == before
    daemon.forget(name="spoilt")
    assert daemon.calls()["handler"] == 2


def test_a_migration_keeps_the_rows_and_one_that_fails_changes_nothing():
    first = ["CREATE TABLE t (a); INSERT INTO t VALUES (1)"]
    Database("file.db", first, "FULL").close()
    with pytest.raises(StateError):
        Database("file.db", [*first, "DELETE FROM t; SELECT * FROM missing"], "FULL")
    migrated = Database("file.db", [*first, "ALTER TABLE t ADD b DEFAULT 2"], "FULL")
    assert migrated.connection.execute("SELECT * FROM t").fetchall() == [(1, 2)]
    migrated.close()


@pytest.mark.wide
def test_a_short_chaos_run(build, here, backing):
    outcome = run_chaos(build.driver(), here / "chaos", backing, kills=30, seed=1)
    assert outcome.faults == []
    assert outcome.daemon_kills >= 5


def test_a_memfd_with_the_inode_number_of_a_file_is_another_region(start_daemon, start):
    """Nobody can choose an inode number, so the file's is changed in its record."""
    daemon = start_daemon(backing="file")
    start(env=daemon.env).do("work 1")
    daemon.stop()
    with create_memfd("child", 3 * PAGE) as memory:
        status = os.fstat(memory.fileno())
        with database(daemon, "processes.db") as records:
            records.execute("UPDATE regions SET inode = ?", [str(status.st_ino)])
        daemon.start()
        os.pwrite(memory.fileno(), region_bytes([1] * 512, manifest()), 0)
        parent = {"parent": status.st_ino, "device": status.st_dev}
        with RawClient(daemon.socket) as client:
            client.send("announce", descriptor=memory, name=b"child", labels=b"", **parent)
            snapshot = daemon.snapshot()
    assert sorted(series.source.name for series in snapshot.series) == ["child", "driver"]
    with database(daemon, "processes.db") as records:
        assert records.execute("SELECT sum(children) FROM regions").fetchone() == (0,)
