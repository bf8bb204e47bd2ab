"""What ran between two moments."""

import contextlib
import json
import signal
from pathlib import Path

import pytest

from shmprof.control import Collector
from shmprof.profile.snapshot_file import load
from tests.support.commands import NOBODY, PROGRAMS, SHMPROF, error_of, run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import calls_in, loss_kinds, wait_until
from tests.support.projects import line_of
from tests.support.stock import export_lcov, export_profdata, stock_calls
from tests.support.users import as_user

COMPILERS = pytest.mark.parametrize("compiler", [CLANG, Gcc(MAIN_GCC).cc])


@pytest.fixture
def window(daemon):
    return lambda *words, **options: shmprof("window", *words, env=daemon.env, **options)


def listed(daemon, *options):
    result = shmprof("window", "list", "--json", *options, env=daemon.env)
    return {one["name"]: one for one in json.loads(result.stdout)["windows"]}


@COMPILERS
def test_two_windows_are_exact_after_sigkill(daemon, start, build, window, compiler):
    server = start(build.driver(compiler=compiler), env=daemon.env).do("setup", "work 100")
    for name, calls in (("first", 3), ("second", 5)):
        window("start", name)
        server.do(f"work {calls}")
        window("stop", name)
        server.do("work 1000")
    server.kill()
    for name, calls in (("first", 3), ("second", 5)):
        functions = export_lcov("--window", name, "--strict", env=daemon.env)[0]["driver.c"]["FNDA"]
        assert (functions["handler"], functions["setup"]) == (calls, 0)
        assert daemon.calls(window=name)["main"] == 0
    assert daemon.calls()["handler"] == 2108


@COMPILERS
def test_no_line_of_a_loop_that_was_running_is_wrapped(daemon, start, build, window, compiler):
    server = start(build.driver(compiler=compiler), env=daemon.env).do("work 1")
    window("start", "loop")
    server.do("work 2", "hot 3")
    for finish in (lambda: None, lambda: server.finish() and window("stop", "loop")):
        finish()
        file = export_lcov("--window", "loop", env=daemon.env)[0]["driver.c"]
        assert (file["FNDA"]["handler"], file["FNDA"]["dispatch"]) == (5, 3)
        assert max([*file["DA"].values(), *file["BRDA"].values()]) < 100
        shmprof("report", "--window", "loop", "--html", "html", env=daemon.env)
        assert "18446744" not in "".join(page.read_text() for page in Path("html").glob("*.html"))


def test_overlapping_windows_do_not_disturb_each_other(daemon, start, window):
    server = start(env=daemon.env)
    for step, calls in (("start a", 1), ("start b", 2), ("stop a", 4), ("stop b", 8)):
        window(*step.split())
        server.do(f"work {calls}")
    assert [daemon.calls(window=name)["handler"] for name in "ab"] == [3, 6]


def test_processes_that_start_die_or_fork_inside_are_included(daemon, start, build, window):
    dying, forking = (start(env=daemon.env).do("setup", "work 1000") for _ in range(2))
    run(build.driver(), "work 1000", env=daemon.env)
    window("start", "w")
    dying.do("work 1").kill()
    run(build.driver(), "work 2", env=daemon.env)
    run(build.sample(), 5, env=daemon.env)
    forking.do("children 2 work 4")
    daemon.wait_for_folds(left=1)
    window("stop", "w")
    files, said = export_lcov("--window", "w", "--strict", env=daemon.env)
    assert (files["driver.c"]["FNDA"]["handler"], files["driver.c"]["FNDA"]["setup"]) == (11, 0)
    assert max(files["driver.c"]["DA"].values()) < 1000
    assert (files["sample_library.c"]["FNDA"]["collatz_steps"], "forked" in said) == (5, True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_windows_outlast_the_daemon(start_daemon, start, number):
    daemon = start_daemon(backing="file")
    server = start(env=daemon.env).do("work 100")
    with Collector.connect(daemon.socket) as collector:
        collector.start_window("open")
        with collector.window("stopped"):
            server.do("work 1")
    daemon.stop(number)
    server.do("work 2")
    daemon.start()
    server.do("work 4")
    assert [daemon.calls(window=name)["handler"] for name in ("stopped", "open")] == [1, 7]
    assert daemon.snapshot(window="open").losses == ()


def test_a_window_reaches_the_disk_with_no_later_request(daemon, window):
    """SQLite syncs its log before it copies anything from there into the file."""
    window("start", "an-unlikely-name")
    wait_until(lambda: b"an-unlikely-name" in (daemon.state / "totals.db").read_bytes())
    assert list(listed(daemon)) == ["an-unlikely-name"]


def test_a_window_has_values_for_the_compiler(daemon, start, build, window):
    server = start(build.driver("-O2", mode="--pgo"), env=daemon.env).do("cold 500")
    window("start", "w")
    server.do("hot 90", "cold 10")
    assert daemon.targets(window="w") == [("handler", 90), ("setup", 10)]
    assert stock_calls(export_profdata("out", "--window", "w", env=daemon.env))["handler"] == 90


def test_marks_show_what_first_ran_and_say_so(daemon, start, build, window):
    flags = ["-mllvm", "-enable-single-byte-coverage"]
    server = start(build.driver(*flags), env=daemon.env).do("work 1")
    window("start", "w")
    server.do("work 1", "setup")
    window("stop", "w")
    files, said = export_lcov("--window", "w", env=daemon.env)
    assert (files["driver.c"]["FNDA"]["handler"], files["driver.c"]["FNDA"]["setup"]) == (0, 1)
    assert "for the first time" in said
    assert "for the first time" in shmprof("show", "--window", "w", env=daemon.env).stdout
    assert "first time" not in export_lcov(env=daemon.env)[1]


def test_a_running_library_in_which_nothing_ran_is_at_zero_and_a_dead_program_is_absent(
    daemon, start, build, window
):
    run(build.sample(), env=daemon.env)
    server = start(env=daemon.env).do(f"load 0 {build.plugin()}")
    window("start", "w")
    server.do("work 1")
    window("stop", "w")
    files, _ = export_lcov("--window", "w", env=daemon.env)
    assert ("sample.c" in files, max(files["plugin.c"]["DA"].values())) == (False, 0)


def test_selectors_apply_at_the_start_and_at_the_reading(daemon, start, window):
    web, job = (
        start(env=daemon.env | {"SHMPROF_NAME": name}).do("work 9") for name in ("web", "job")
    )
    window("start", "of web", "--name", "web")
    window("start", "of all")
    web.do("work 1")
    job.do("work 2")
    window("stop", "of all")
    assert daemon.calls(window="of web")["handler"] == 1
    assert daemon.calls(window="of all", name="job")["handler"] == 2
    assert "nothing matches" in error_of(
        "show", "--window", "of web", "--name", "job", env=daemon.env
    )


def test_forgetting_is_a_named_loss_in_an_open_window_and_leaves_a_stopped_one(
    daemon, build, window
):
    window("run", "stopped", "--", build.driver(), "work 3")
    window("start", "open")
    shmprof("forget", "--name", "driver", env=daemon.env)
    assert loss_kinds(daemon.snapshot(window="open")) == ["forgotten"]
    daemon.stop()
    daemon.start()
    assert daemon.calls(window="stopped")["handler"] == 3

    shmprof("forget", "--window", "stopped", env=daemon.env)
    assert [*listed(daemon)] == ["open"]
    shmprof("forget", "--all", env=daemon.env)
    assert (listed(daemon), [*(daemon.state / "builds").iterdir()]) == ({}, [])


def test_a_window_has_the_losses_that_cost_it_counts(daemon, start, build, window):
    unpadded = build.plugin(
        *shmprof("flags", "libs").stdout.split(), "sample_library.c", stock=True
    )
    server = start(env=daemon.env).do(f"load 0 {unpadded}")
    window("start", "while it runs")
    server.finish()
    daemon.wait_for_folds()
    window("start", "after its end")
    assert loss_kinds(daemon.snapshot(window="while it runs")) == ["dropped"]
    assert loss_kinds(daemon.snapshot(window="after its end")) == []


@pytest.mark.unforked
def test_run_ends_as_its_command_does_and_always_stops_the_window(daemon, window):
    window("run", "fails", "--", "sh", "-c", "exit 3", status=3)
    window(
        "run", "dies", "--", "sh", "-c", "kill -TERM $PPID; exec sleep 300", status=-signal.SIGTERM
    )
    window("run", "missing", "--", "./nothing", status=127)
    assert [one["stopped_at"] is not None for one in listed(daemon).values()] == [True] * 3
    shmprof("window", "run", "w", "--", "touch", "ran", status=125)
    assert not Path("ran").exists()


def test_a_stopped_window_is_replaced_and_an_open_one_is_not(daemon, build, window):
    for calls in (3, 4):
        window("run", "w", "--", build.driver(), f"work {calls}")
    assert daemon.calls(window="w")["handler"] == 4
    assert "has been stopped" in error_of("window", "stop", "w", env=daemon.env)
    window("start", "w")
    assert "open already" in error_of("window", "start", "w", env=daemon.env)


@pytest.mark.parametrize("words", ["window stop x", "show --window x", "forget --window x"])
def test_a_window_that_is_not_there_is_named(daemon, words):
    assert "there is no window x" in error_of(*words.split(), env=daemon.env)


@pytest.mark.parametrize(
    "words",
    [
        ["window", "start", ""],
        ["show", "--window", "w", "--pid", "1"],
        ["snapshot", "--windows", "--window", "w", "-o", "f"],
    ],
)
def test_wrong_usage_exits_with_2(daemon, words):
    shmprof(*words, env=daemon.env, status=2)


def test_the_windows_in_which_a_function_ran_are_found(daemon, start, window):
    server = start(env=daemon.env)
    for name, step in (
        ("works", "work 2"),
        ("sets up", "setup"),
        ("both", "hot 3"),
        ("idle", "pid"),
    ):
        window("start", name)
        server(step)
        window("stop", name)
    found = listed(daemon, "--ran", "handl*")
    assert {name: one["ran"] for name, one in found.items()} == {
        "works": {"handler": 2},
        "both": {"handler": 3},
    }
    assert "no window" in window("list", "--ran", "idle").stdout
    assert "matches hendler" in error_of("window", "list", "--ran", "hendler", env=daemon.env)


def test_old_windows_expire_and_their_number_is_limited(start_daemon):
    daemon = start_daemon(config="[limits]\nwindows_per_user = 2\n[retention]\nage = 2")
    with Collector.connect(daemon.socket) as collector:
        collector.start_window("open")
        collector.start_window("stopped")
        assert "windows_per_user" in error_of("window", "start", "third", env=daemon.env)
        collector.stop_window("stopped")
        wait_until(lambda: [window.name for window in collector.windows()] == ["open"])


def test_a_user_has_their_own_windows_of_their_own_processes(root, daemon, build, window):
    window("run", "root's", "--", build.driver(), "work 3")
    with as_user(NOBODY):
        collector = Collector.connect(daemon.socket)
    with collector:
        assert collector.windows() == []
        collector.start_window("root's")
        run(build.driver(), "work 5", env=daemon.env)
        assert collector.snapshot(window="root's").series == ()
        collector.forget()
    assert daemon.calls(window="root's")["handler"] == 3


def test_subtract_does_the_same_for_saved_snapshots(daemon, start, build):
    server = start(env=daemon.env).do("work 100")
    for name, calls in (("a", 1), ("b", 2), ("c", 4)):
        shmprof("snapshot", "-o", name, env=daemon.env)
        server.do(f"work {calls}")
        run(build.driver(), "setup", env=daemon.env)
    for later, earlier in ("ba", "cb"):
        assert shmprof("subtract", "-o", earlier + later, later, earlier).stderr == ""
    assert [calls_in(load(name))["handler"] for name in ("ab", "bc")] == [1, 2]
    assert load("ab").period == (load("a").taken_at, load("b").taken_at)
    assert shmprof("merge", "-o", "ac", "ab", "bc").stderr == ""
    assert (calls_in(load("ac"))["handler"], calls_in(load("ac"))["setup"]) == (3, 2)
    assert "later one first" in error_of("subtract", "-o", "out", "a", "b")

    shmprof("forget", "--all", env=daemon.env)
    server.do("work 8")
    shmprof("snapshot", "-o", "d", env=daemon.env)
    assert "forgotten" in shmprof("subtract", "-o", "out", "d", "a").stderr
    assert calls_in(load("out"))["handler"] == 8


def test_a_region_that_a_crash_loses_does_not_hide_later_processes(daemon, start, build, window):
    lost = start(env=daemon.env).do("work 5")
    window("start", "w")
    daemon.kill()
    lost.finish()
    daemon.start()
    run(build.driver(), "work 7", env=daemon.env)
    snapshot = daemon.snapshot(window="w")
    assert (calls_in(snapshot)["handler"], loss_kinds(snapshot)) == (7, ["unrecovered"])


def test_a_forgotten_series_stays_a_loss_of_the_window_after_a_crash(daemon, start, build, window):
    run(build.driver(), "work 5", env=daemon.env | {"SHMPROF_NAME": "gone"})
    window("start", "open")
    daemon.forget(name="gone")
    lost = start(env=daemon.env).do("work 1")
    daemon.kill()
    lost.kill()
    losses = daemon.start().snapshot(window="open").losses
    assert ("gone", "forgotten") in [(loss.source.name, loss.kind) for loss in losses]


@contextlib.contextmanager
def commands_in_windows(daemon, start, *names, program):
    """Each is the driver under a shell, in a window of its own."""
    words = ["--", "sh", "-c", '"$0"; true', program]
    drivers = [start(SHMPROF, "window", "run", one, *words, env=daemon.env) for one in names]
    assert all(driver("pid") for driver in drivers)
    yield drivers
    for driver in drivers:
        driver.finish()


@pytest.mark.parametrize("restarts", [False, True])
def test_commands_that_run_at_once_are_told_apart(start_daemon, start, build, restarts):
    daemon = start_daemon(backing="file")
    server = start(env=daemon.env).do("work 1000")
    shmprof("window", "start", "all", env=daemon.env)
    with commands_in_windows(daemon, start, "a", "b", program=build.driver()) as (a, b):
        a.do("work 1", "children 2 work 10")
        b.do("work 4")
        daemon.wait_for_folds(left=3)
        if restarts:
            daemon.stop()
            daemon.start()
        shmprof("window", "run", "c", "--", build.driver(), "work 100", env=daemon.env)
        server.do("work 200")
        b.do("work 4")
    calls = {name: daemon.calls(window=name)["handler"] for name in ("a", "b", "c", "all")}
    assert calls == {"a": 221, "b": 208, "c": 100, "all": 329}
    assert {one.source.labels for one in daemon.snapshot().series} == {()}


def test_a_client_has_the_counts_of_a_server_that_runs_in_another_window(daemon, start, build):
    with commands_in_windows(daemon, start, "server", program=build.driver()) as (server,):
        server.do("work 100")
        client = start(SHMPROF, "window", "run", "client", "--", "cat", env=daemon.env)
        assert client(7) == 7
        server.do("work 3")
        client.finish()
    assert daemon.calls(window="client")["handler"] == 3


def test_a_window_has_the_commands_of_the_windows_within_it(daemon, build, window):
    inner = [SHMPROF, "window", "run", "inner", "--", build.driver(), "work 2"]
    window("run", "outer", "--", "sh", "-c", '"$0" "work 1" && "$@"', build.driver(), *inner)
    assert [daemon.calls(window=name)["handler"] for name in ("inner", "outer")] == [2, 3]


def test_forgetting_is_a_loss_in_the_window_of_a_command_that_has_ended(daemon, build, start):
    script = '"$0" "work 5"; echo 0; read line; "$0" "work 2"'
    words = ["window", "run", "w", "--", "sh", "-c", script, build.driver()]
    shell = start(SHMPROF, *words, env=daemon.env)
    wait_until(lambda: daemon.snapshot().series)
    daemon.wait_for_folds()
    daemon.forget(name="driver")
    shell.finish()
    snapshot = daemon.snapshot(window="w")
    assert (calls_in(snapshot)["handler"], loss_kinds(snapshot)) == (2, ["forgotten"])


def test_saved_windows_are_merged_listed_and_read_without_a_daemon(start_daemon, build):
    for shard, steps in (("a", {"one": "work 1", "both": "work 2"}), ("b", {"both": "setup"})):
        daemon = start_daemon(shard)
        for name, step in steps.items():
            shmprof("window", "run", name, "--", build.driver(), step, env=daemon.env)
        shmprof("window", "run", f"other-{shard}", "--", build.sample(), env=daemon.env)
        shmprof("snapshot", "--windows", "--name", "driver", "-o", shard + ".s", env=daemon.env)
    shmprof("merge", "-o", "all", "a.s", "b.s")
    assert {one.source.name for one in load("all").series} == {"driver"}

    def which(*options):
        listing = json.loads(shmprof("window", "list", "--json", *options, "all").stdout)
        return {one["name"]: one.get("ran") for one in listing["windows"]}

    assert sorted(which()) == ["both", "one", "other-a", "other-b"]
    assert which("--ran", "handler") == {"one": {"handler": 1}, "both": {"handler": 2}}
    line = f"driver.c:{line_of((PROGRAMS / 'driver.c').read_text(), ' setup(')}"
    assert which("--ran", line) == {"both": {line: 1}}
    assert "no window has code at" in error_of("window", "list", "--ran", "driver.c:1", "all")
    functions = export_lcov("--window", "both", "all")[0]["driver.c"]["FNDA"]
    assert (functions["handler"], functions["setup"]) == (2, 1)
    assert "there is no window two in all" in error_of("show", "--window", "two", "all")
