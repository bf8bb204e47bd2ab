"""When functions last ran, compared with readings of the clock around real processes."""

import json
from pathlib import Path

import pytest

from shmprof.profile.encoding import encode_series, encode_words
from shmprof.profile.snapshot_file import encode_parts, load, save
from shmprof.protocol.errors import ShmprofError
from tests.support.commands import error_of, run, shmprof
from tests.support.fleet import push
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import wait_until
from tests.support.python import write
from tests.support.stock import read_lcov
from tests.support.unused import last_runs, never_run, now, times_in


def test_a_checkpoint_fixes_the_time_and_a_restart_keeps_it(start_daemon, start):
    daemon = start_daemon(config="checkpoint_every = 0.05")
    began = now()
    server = start(env=daemon.env).do("setup")

    def is_stamped():
        asked_at = now()
        return last_runs(env=daemon.env)["setup"] < asked_at

    wait_until(is_stamped)
    between = now()
    server.do("work 1")
    daemon.kill()
    times = last_runs(env=daemon.start().env)
    assert began < times["setup"] < between < times["handler"] <= times["main"] < now()
    assert times["dispatch"] is None
    (shown,) = json.loads(shmprof("show", "--json", env=daemon.env).stdout)["series"]
    assert times_in(shown)["setup"] == times["setup"]


def test_an_ended_process_has_the_time_of_its_fold_and_files_merge_by_the_later(daemon, build):
    began = now()
    run(build.driver(), "setup,work 1", env=daemon.env)
    daemon.wait_for_folds()
    between = now()
    shmprof("snapshot", "-o", "first", env=daemon.env)
    push(daemon)
    run(build.driver(), "work 1", env=daemon.env)
    shmprof("snapshot", "-o", "second", env=daemon.env)
    shmprof("subtract", "-o", "later", "second", "first")
    first, later, merged = last_runs("first"), last_runs("later"), last_runs("later", "first")
    assert began < first["setup"] == first["handler"] < between < later["handler"]
    assert (later["setup"], merged) == (None, last_runs("second"))
    listed = times_in(never_run(between, "second"))
    assert list(listed.items())[-1] == ("setup", first["setup"])


def test_what_ran_while_the_daemon_was_down_is_not_too_early(start_daemon, start):
    daemon = start_daemon(backing="file")
    server = start(env=daemon.env).do("setup", "work 1")
    daemon.stop()
    stopped_at = now()
    server.do("work 1").kill()
    times = last_runs(env=daemon.start().env)
    assert times["setup"] < stopped_at < times["handler"]


def test_forgetting_shortens_the_watch_and_hides_no_later_run(daemon, start):
    one, other = (start(env=daemon.env).do("setup", "work 5") for _ in range(2))
    push(daemon)
    before = now()
    daemon.forget(pid=one.pid)
    after = now()
    other.do("work 5")  # which brings the total back to what was stamped
    assert last_runs(env=daemon.env)["handler"] > after
    daemon.forget()
    other.do("work 10")
    reported = never_run(before, env=daemon.env)
    assert ("setup" in times_in(reported), "handler" in times_in(reported)) == (True, False)
    assert reported["watch"]["started_at"] > after
    assert "go back only to" in reported["losses"][0]


def test_a_series_that_expires_shortens_the_watch_of_its_program(start_daemon, start, build):
    daemon = start_daemon(config="checkpoint_every = 0.01\n[retention]\nage = 0.4")
    start(env=daemon.env).do("work 1")
    since = now()
    run(build.driver(), "setup", env=daemon.env | {"SHMPROF_LABELS": "role=nightly"})
    wait_until(lambda: len(daemon.snapshot().series) == 1)
    reported = never_run(since, env=daemon.env)
    assert ("setup" in times_in(reported), "go back only to" in reported["losses"][0]) == (
        True,
        True,
    )


def test_counts_with_no_times_are_unknown_and_never_idle(daemon, build, start):
    start(env=daemon.env).do("work 1")
    start(build.driver("-mllvm", "-enable-single-byte-coverage"), env=daemon.env).do("setup")
    push(daemon)
    since = now()
    save(daemon.snapshot(), "plain")
    for files, unknown in (([], "setup"), (["plain"], "handler")):
        reported = never_run(since, *files, env=daemon.env)
        assert unknown in times_in(reported, "unknown_functions").keys() - times_in(reported).keys()
        assert times_in(reported)["dispatch"] is None
    assert "unknown, before" in shmprof("show", "plain").stdout


def test_a_time_outside_the_watch_is_a_loss_or_an_error(daemon, start):
    start(env=daemon.env).do("work 1")
    command = ["report", "--never-run", "--since"]
    text = shmprof(*command, "30d", "--strict", env=daemon.env, status=1).stdout
    assert "loss: the counts of driver go back only to" in text
    assert "on 1 host" in text
    assert "say nothing of what has run" in error_of(*command, "2999-01-01", env=daemon.env)
    assert "goes with --never-run" in shmprof("report", "--since", "1d", status=2).stderr


INLINED = """
    volatile int sink;
    int small(int value) {
        sink += value;
        return sink;
    }
    void dead(void) {
        sink = 9;
    }
    int main(int count, char **words) {
        small(count);
        if (count > 5)
            dead();
        return 0;
    }
"""


def test_a_function_that_gcc_has_inlined_has_run(daemon):
    shmprof("cc", "--coverage", Gcc(MAIN_GCC).cc, "-O2", write("a.c", INLINED), "-o", "a")
    began = now()
    run("./a", env=daemon.env)
    assert daemon.calls()["small"] == 0
    reported = never_run(None, env=daemon.env)
    assert [(one["name"], one["lines"]) for one in reported["functions"]] == [("dead", 3)]
    assert "-fno-early-inlining" in reported["losses"][0]
    assert last_runs(env=daemon.env)["small"] > began
    (file,) = read_lcov(
        shmprof("export", "--format", "lcov", "-o", "-", env=daemon.env).stdout
    ).values()
    assert file["FNDA"] == {"small": 1, "dead": 0, "main": 1}


def test_damaged_times_in_a_file_are_refused(daemon, build):
    run(build.driver(), "work 1", env=daemon.env)
    snapshot = daemon.snapshot(last_runs=True)
    good = encode_series(snapshot.series[0])
    none = {"counters": encode_words(snapshot.series[0].segments["counters"] * 0)}
    for damage, cause in [
        ({"times": []}, "a time that its series does not list"),
        ({"times": [2**63]}, "after the year"),
        ({"times": ["today"]}, "not a count"),
        ({"segments": {}}, "not for its summed segments"),
        ({"segments": none}, "has no time of its last run"),
    ]:
        series = good | {"stamps": good["stamps"] | damage}
        data = encode_parts([series], snapshot.manifests.values(), [], snapshot.taken_at, None)
        Path("bad").write_bytes(data)
        with pytest.raises(ShmprofError, match=f"{cause}.*save a new one"):
            load("bad")
