"""What `compact` keeps, what it deletes and when, and what it does with damage."""

import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from shmprof.fleet import keys
from shmprof.fleet.compaction import merging, rows
from shmprof.fleet.objects import Objects
from shmprof.profile.encoding import encode_series
from shmprof.profile.snapshot_file import load
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Selector
from tests.support.commands import error_of, run, shmprof
from tests.support.fleet import compact, duckdb_rows, objects_in, pulled, push, queried
from tests.support.history import DAY, HOUR, History, midnight
from tests.support.processes import calls_in, loss_kinds
from tests.support.python import write

JAN_31, FEB_1 = midnight("2025-01-31"), midnight("2025-02-01")
COMMAND = ["compact", "--store", "store", "--before", "2025-02-02", "--grace", 0]


def handled(**choice):
    return calls_in(pulled(**choice))["handler"]


def contents(snapshot):
    series = [encode_series(one) for one in snapshot.series]
    for one in series:  # the segments' order says nothing
        one["segments"] = sorted(one["segments"].items())
    return replace(snapshot, series=series, losses=set(snapshot.losses))


def pushed_objects():
    """What hosts have pushed, and is still there."""
    paths = objects_in(kind="")
    return [path for path in paths if keys.Stamp.of_key(str(path.relative_to("store")))]


def packs():
    return sorted(path.name.partition("_")[0] for path in Path("store").rglob("*.pack"))


def age_by(seconds, monkeypatch):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + seconds)


def test_every_selection_gives_the_same_snapshot_from_days_and_from_months(history):
    selections = [
        ({}, {}),
        ({"selector": Selector("web")}, {"name": "web"}),
        ({"selector": Selector(labels=(("release", "1"),))}, {"release": "1"}),
        ({"hosts": {"b"}, "selector": Selector("job")}, {"hosts": {"b"}, "name": "job"}),
        ({"since": JAN_31 * 1000}, {"since": JAN_31}),
        ({"until": JAN_31 * 1000, "hosts": {"a"}}, {"until": JAN_31, "hosts": {"a"}}),
        (
            {"since": (JAN_31 - HOUR) * 1000, "until": FEB_1 * 1000},
            {"since": JAN_31, "until": FEB_1},
        ),
    ]
    before = [contents(pulled(**choice)) for choice, _ in selections]
    for day, expected in [
        ("2025-01-31", ["2025-01-30"]),
        ("2025-02-02", ["2025-01", "2025-02-01"]),
    ]:
        compact(day)
        assert packs() == expected
        for (choice, selection), earlier in zip(selections, before, strict=True):
            snapshot = pulled(**choice)
            assert calls_in(snapshot)["handler"] == history.calls(**selection)
            assert contents(snapshot) == earlier
    assert (pushed_objects(), sum(loss.times for loss in pulled().losses)) == ([], history.losses)
    files = objects_in(kind="")
    assert (compact().days, objects_in(kind="")) == (0, files)


@pytest.mark.wide
def test_sums_that_outgrow_memory_are_written_in_parts(history, monkeypatch):
    before = contents(pulled()), queried("hottest")
    monkeypatch.setattr(merging, "MOST_SUMMED_BYTES", 1)
    monkeypatch.setattr(rows, "_ROWS_AT_A_TIME", 5)
    monkeypatch.setattr("shmprof.fleet.objects._LARGEST_REQUEST", 4096)
    compact()
    assert (contents(pulled()), queried("hottest")) == before


def test_the_queries_give_the_same_rows(history, ask):
    questions = [
        ["hottest", "--details"],
        ["hottest", "--until", "2025-01-31", "--host", "a"],
        ["never-run", "--since", f"@{FEB_1 + 4 * HOUR}"],
        ["changed", "--old", 0, "--new", 1, "--since", f"@{JAN_31 + HOUR}"],
    ]
    before = [ask(*question) for question in questions]
    assert all(before) and ["handler", "", "calls", history.calls()] in [r[:4] for r in before[0]]
    compact()
    assert [ask(*question) for question in questions] == before


def test_the_rows_for_ones_own_queries_have_each_loss_once(history, monkeypatch):
    compact(grace=HOUR)
    age_by(HOUR, monkeypatch)
    assert compact(grace=HOUR).waiting
    query = shmprof("sql", "losses", "--engine", "duckdb", "--from", "store").stdout
    rows = duckdb_rows(f"SELECT host, sum(times) FROM ({query.strip()[:-1]}) GROUP BY 1 ORDER BY 1")
    assert rows == [["a", history.losses / 2], ["b", history.losses / 2]]


@pytest.mark.wide
def test_values_lines_and_gccs_counts_export_as_before(daemon, build):
    script = write("app.py", "import sys\ndef f(n):\n    if n:\n        return 1\nf(sys.argv[1:])")
    for commands, words in [("hot 9,cold 2", []), ("hot 5,children 2 work 3", ["x"])]:
        run(build.driver("-O2", mode="--pgo"), commands, env=daemon.env)
        run(build.driver(compiler="gcc"), commands, env=daemon.env | {"SHMPROF_NAME": "gcc"})
        python = ["--python", "--branch", "--", sys.executable, script, *words]
        shmprof("run", *python, env=daemon.env)
        push(daemon)
    before = contents(pulled())
    compact()
    assert (contents(pulled()), pushed_objects()) == (before, [])


def test_a_moment_within_a_compacted_day_is_refused_and_an_age_moves_to_midnight(history, ask):
    compact("2025-02-01")
    noon = JAN_31 + 12 * HOUR
    pull = ["pull", "--from", "store", "-o", "out"]
    said = error_of(*pull, "--until", f"@{noon}")
    assert "Give --until 2025-01-31 or --until 2025-02-01" in said and not Path("out").exists()
    with pytest.raises(Exception, match="Give --since 2025-01-31 or --since 2025-02-01"):
        ask("hottest", "--since", f"@{noon}")
    age = f"{time.time() - noon:.0f}s"
    assert "so this is --since 2025-01-31" in shmprof(*pull, "--since", age).stderr
    totals = {row[0]: row[3] for row in ask("hottest", "--since", age)}
    assert calls_in(load("out"))["handler"] == totals["handler"] == history.calls(since=JAN_31)
    assert handled(since=(noon + DAY) * 1000) == history.calls(since=noon + DAY)


def test_nothing_is_deleted_before_the_grace_is_over(history, monkeypatch):
    pushed = pushed_objects()
    said = shmprof(*COMMAND[:-2]).stdout
    assert f"Merged {len(pushed)} objects of 3 days" in said and "Later runs" in said
    for seconds, ledgers in [(HOUR - 300, 0), (301, 3)]:
        age_by(seconds, monkeypatch)
        assert (compact(grace=HOUR).deleted, pushed_objects()) == (0, pushed)
        assert len(list(Path("store").rglob("*_ledger.parquet"))) == ledgers
    assert handled() == history.calls()
    age_by(HOUR, monkeypatch)
    assert (compact(grace=HOUR).waiting, pushed_objects()) == (0, [])
    assert packs() == ["2025-01", "2025-02-01"]
    fragment = write("store/v1/packs/2025-01/unfinished.pack#1", "")
    age_by(DAY, monkeypatch)
    compact(grace=HOUR)
    assert [len(os.listdir(month)) for month in Path("store/v1/packs").iterdir()] == [2, 2]
    assert (fragment.exists(), handled()) == (False, history.calls())


def test_a_late_delta_gets_a_pack_of_its_own_and_joins_its_month(history):
    compact()
    history.push("late", JAN_31 + 5)
    assert handled() == history.calls()
    compact()
    assert (handled(), handled(hosts={"late"})) == (history.calls(), history.calls(hosts={"late"}))
    assert (packs(), pushed_objects()) == (["2025-01", "2025-02-01"], [])


def test_what_cannot_be_read_is_named_and_left_and_counts_once_it_is_mended(history):
    delta, table = objects_in()[0], objects_in(kind="counts")[-1]
    whole = {path: path.read_bytes() for path in (delta, table)}
    for path, data in whole.items():
        path.write_bytes(data[:200] + bytes(20) + data[220:])
    copy = shutil.copy(objects_in(kind="counts")[0], table.with_stem("000000.000_a_" + "0" * 32))
    said = shmprof(*COMMAND, status=1).stderr
    assert all(f"{path}: " in said for path in (delta, table, copy))
    assert set(pushed_objects()) == {delta, table, copy}
    copy.unlink()
    for path, data in whole.items():
        path.write_bytes(data)
    compact()
    totals = {row[0]: row[3] for row in queried("hottest")}
    assert (handled(), totals["handler"], pushed_objects()) == (*[history.calls()] * 2, [])


@pytest.mark.parametrize("pattern", ["*.pack", "*_all_rows.parquet"])
def test_a_damaged_pack_costs_no_delta_that_is_still_there(history, pattern):
    compact("2025-01-31", grace=HOUR)
    pushed, path = pushed_objects(), next(Path("store").rglob(pattern))
    path.write_bytes(b"x" + path.read_bytes()[1:])
    said = shmprof(*COMMAND[:4], "2025-01-31", "--grace", 0, status=1).stderr
    assert (f"{path} is damaged" in said, pushed_objects()) == (True, pushed)


@pytest.mark.parametrize("lost", ["*.pack", "*.head", pytest.param("*", marks=pytest.mark.wide)])
def test_a_lost_pack_or_head_is_never_taken_for_an_empty_month(history, lost):
    compact()
    for path in Path("store/v1/packs/2025-01").glob(lost):
        path.unlink()
    history.push("late", JAN_31)
    files, pull = objects_in(kind=""), ["pull", "--from", "store", "-o", "out"]
    assert "missing" in shmprof(*pull, status=1).stderr
    assert "missing" in shmprof(*COMMAND, status=1).stderr
    assert objects_in(kind="") == files
    shmprof(*pull, "--skip-unreadable")
    assert "unread" in loss_kinds(load("out"))
    assert handled(since=FEB_1 * 1000) == history.calls(since=FEB_1)


@pytest.mark.wide
def test_a_month_that_expires_is_gone_as_its_deltas_would_be(history):
    shutil.copytree("store", "plain")
    compact()
    for store in ("store", "plain"):
        for folder in list(Path(store, "v1").glob("*/*2025-01*")):
            shutil.rmtree(folder)
    compact()
    assert handled() == history.calls(since=FEB_1)
    assert contents(pulled()) == contents(pulled("plain"))
    assert all(one.blind_until for one in pulled().series)
    assert queried("never-run") == queried("never-run", "plain")


def test_a_day_that_a_lifecycle_rule_expires_leaves_its_month_readable(recorded):
    history = History(recorded)
    for day in range(3):
        history.push("a", FEB_1 + day * DAY)
    compact("2025-02-04")
    for folder in list(Path("store/v1").glob("*/*2025-02-01")):
        shutil.rmtree(folder)
    next(Path("store").rglob("2025-02-01_*.pack")).unlink()
    assert handled() == history.calls(since=FEB_1 + DAY)
    compact()
    assert (handled(), packs()) == (history.calls(since=FEB_1 + DAY), ["2025-02"])


def test_a_server_that_ignores_conditions_is_refused(history, monkeypatch):
    monkeypatch.setattr(Objects, "put_if_absent", lambda *words: Objects.put(*words) or True)
    with pytest.raises(ShmprofError, match="ignores conditional writes"):
        compact()
    assert packs() == []


def test_it_makes_no_store_and_says_what_is_wrong():
    assert "No such file or directory" in error_of(*COMMAND)
    assert "give seconds, or a span" in shmprof(*COMMAND[:-1], "soon", status=2).stderr
    assert "minutes or months" in shmprof(*COMMAND[:4], "6m", status=2).stderr
    assert not Path("store").exists()
