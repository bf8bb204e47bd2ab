"""The first release beside a store that this one compacts."""

import shutil
import sys

import duckdb
import pytest

from shmprof.profile.snapshot_file import load
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG
from tests.support.fleet import (
    clickhouse_rows,
    compact,
    duckdb_rows,
    objects_in,
    pulled,
    push,
    queried,
)
from tests.support.history import DAY, History, midnight, record
from tests.support.network import Network
from tests.support.processes import calls_in
from tests.support.python import write
from tests.support.release import old_environment, old_shmprof

pytestmark = pytest.mark.wide


def totals():
    return calls_in(pulled())["handler"], {row[0]: row[3] for row in queried("hottest")}["handler"]


def test_its_readers_refuse_compacted_days_and_are_right_for_the_others(here, build):
    history, start = History(record(here / "daemon", build.driver())), midnight("2025-01-29")
    for day in range(4):
        history.push("a", start + day * DAY)
    compact("2025-02-01")
    history.push("late", start + DAY + 1)
    pull = ["pull", "--from", "store", "-o", "out"]
    one_day = ["--since", "2025-01-30", "--until", "2025-01-30T12:00"]
    with Network() as network:
        for options in ([], [*one_day, "--name", "web", "--host", "late"]):
            assert "upgrade-shmprof" in old_shmprof(*pull, *options, status=1).stderr
            sql = ["sql", "hottest", "--from", "store", *options, "--engine"]
            with pytest.raises(duckdb.Error, match=r"is-compacted|ledger"):
                duckdb_rows(old_shmprof(*sql, "duckdb").stdout)
            # ClickHouse takes the columns from the first file that it lists, which may be a ledger.
            with pytest.raises(AssertionError, match=r"is-compacted|ledger|UNKNOWN_IDENTIFIER"):
                clickhouse_rows(network, old_shmprof(*sql, "clickhouse").stdout)
    old_shmprof(*pull, "--since", "2025-02-01")
    assert calls_in(load("out"))["handler"] == history.calls(since=start + 3 * DAY)


def test_what_it_pushes_before_and_after_adds_up_and_keeps_its_manifests(start_daemon):
    old_shmprof("cc", "--coverage", CLANG, "-w", PROGRAMS / "driver.c", "-o", "old")
    daemon, tally = start_daemon(env=old_environment()), 0
    for calls in (3, 40):
        run("./old", f"work {calls}", env=daemon.env)
        old_shmprof("push", "--to", "store", env=daemon.env)
        tally += calls
        before = queried("never-run")
        (manifest,) = (path for path in objects_in(kind="manifests") if path.name != "0" * 32)
        unused = shutil.copy(manifest, manifest.with_name("0" * 32))
        assert (compact().merged, totals(), queried("never-run")) == (2, (tally, tally), before)
        assert unused.exists()


def test_its_pull_refuses_a_delta_with_templates_and_its_sql_adds_that_up(daemon):
    for folder in "12":
        write(f"{folder}/app.py", "def f(): pass\nf()\nf()")
        python = ["--python", "--counts", "--", sys.executable, "app.py"]
        shmprof("run", *python, cwd=folder, env=daemon.env)
        push(daemon)
    assert "Upgrade shmprof" in old_shmprof("pull", "--from", "store", "-o", "x", status=1).stderr
    query = old_shmprof("sql", "hottest", "--engine", "duckdb", "--from", "store").stdout
    assert [(row[0], row[3]) for row in duckdb_rows(query)] == [("f", 4)]
