"""`shmprof run`"""

import errno
import os
import re
import signal
from pathlib import Path

import msgpack
import pytest

from shmprof.profile.snapshot_file import load
from tests.support.commands import SHMPROF, error_of, run, shmprof
from tests.support.processes import calls_in


@pytest.fixture(params=["private", "named"])
def env(request, start_daemon):
    return start_daemon().env if request.param == "named" else {}


def test_it_saves_the_counts_of_the_command_and_its_children(build):
    script = f"{build.driver()} 'work 2' && {build.driver()} 'children 2 work 3'"
    result = shmprof("run", "--name", "suite", "--label", "job=1", "--", "sh", "-c", script)
    snapshot = load("shmprof.snapshot")
    assert (calls_in(snapshot)["handler"], str(snapshot.series[0].source)) == (8, "suite{job=1}")
    assert (result.stderr, os.listdir()) == ("", ["shmprof.snapshot"])


def test_with_a_named_daemon_it_saves_nothing_and_with_o_it_keeps_to_itself(daemon, build):
    shmprof(
        "run",
        "--socket",
        os.path.relpath(daemon.socket),
        "--",
        "env",
        "-C",
        "/",
        build.driver(),
        "work 2",
    )
    shmprof("run", "-o", "own", "--", build.driver(), "work 3", env=daemon.env)
    assert (daemon.calls()["handler"], calls_in(load("own"))["handler"]) == (2, 3)
    assert sorted(os.listdir()) == ["daemon", "own"]


@pytest.mark.unforked
def test_it_ends_as_the_command_does(env, build):
    shmprof("run", build.driver(), "exit 42", env=env, status=42)
    shmprof("run", "--", build.driver(), "abort", env=env, status=-signal.SIGABRT)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_it_passes_a_signal_on_and_still_saves(start, build, number):
    server = start(SHMPROF, "run", "--", build.driver()).do("work 7")
    server.process.send_signal(number)
    assert server.process.wait() == -number
    assert calls_in(load("shmprof.snapshot"))["handler"] == 7


@pytest.mark.unforked
def test_the_command_inherits_no_signal_state_limit_or_descriptor_of_ours(env):
    script = "env --list-signal-handling true 2>&1; ulimit -n; umask; ls /proc/self/fd"
    command = ["bash", "-c", script]
    assert shmprof("run", "--", *command, env=env).stdout == run(*command).stdout


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}])
@pytest.mark.breadth
def test_the_command_gets_the_callers_locale_and_not_the_one_that_python_chose(env, locale):
    variables = [f"{key}={value}" for key, value in (env | locale).items()]
    output = run("env", "-i", *variables, SHMPROF, "run", "--", "/usr/bin/env").stdout
    seen = dict(line.split("=", 1) for line in output.splitlines())
    assert {key: seen[key] for key in seen if not key.startswith("SHMPROF_")} == locale
    wrapped = run("env", "-i", *variables, SHMPROF, "cc", "/usr/bin/env").stdout
    assert re.findall("LC_CTYPE=(.*)", wrapped) == list(locale.values())


def test_its_own_failures_are_125_to_127(env):
    Path("plain").touch()
    assert "No such file" in error_of("run", "--", "./missing", env=env, status=127)
    assert "empty name" in error_of("run", "--", "", env=env, status=127)
    assert "Permission denied" in error_of("run", "--", "./plain", env=env, status=126)
    assert "255 bytes" in error_of("run", "--name", "n" * 300, "--", "true", env=env, status=125)
    assert not os.path.exists("shmprof.snapshot")


def test_it_fails_before_the_command_runs_if_the_counts_would_be_lost():
    assert "no daemon" in error_of("run", "--socket", "missing", "--", "touch", "ran", status=125)
    assert "cannot write" in error_of("run", "-o", "missing/out", "--", "touch", "ran", status=125)
    assert os.listdir() == []


def test_a_binary_that_was_not_linked_with_shmprof_is_named(env, build):
    (line,) = shmprof("run", "--", build.driver(stock=True), "work 1", env=env).stderr.splitlines()
    assert "was not linked with shmprof. Build it with `shmprof cc" in line


def test_it_says_why_nothing_attached_and_does_not_leave_the_last_runs_counts(build):
    shmprof("run", "--", build.driver(), "work 1")
    program = build.driver("-mllvm", "-runtime-counter-relocation")
    said = shmprof("run", "--", program, "work 1", env={"LLVM_PROFILE_FILE": "%c.profraw"}).stderr
    assert "nothing attached" in said
    assert "continuous mode" in said
    assert load("shmprof.snapshot").series == ()


@pytest.mark.parametrize("log", ["log", "stderr"])
def test_the_users_own_log_does_not_hide_why_nothing_attached(build, log):
    env = {"SHMPROF_LOG": log, "SHMPROF_VALUES": "many"}
    command = ["env", "SHMPROF_SOCKET=missing", build.driver(), "work 1"]
    *logged, warning = shmprof("run", "--", *command, env=env).stderr.splitlines()
    assert warning.startswith("shmprof: warning: nothing attached: cannot reach a daemon at ")
    ignored, failed = logged if log == "stderr" else Path(log).read_text().splitlines()
    assert "SHMPROF_VALUES" in ignored
    assert failed.endswith(f"{warning.partition('attached: ')[2]} (errno {errno.ENOENT})")


def test_it_reports_a_failure_once_however_many_processes_have_it(build):
    script = f"for n in 1 2 3 4; do SHMPROF_SOCKET=missing {build.driver()} 'work 1' & done; wait"
    script += f"; {build.driver()} 'work 2'"
    (warning,) = shmprof("run", "--", "sh", "-c", script).stderr.splitlines()
    assert warning.startswith("shmprof: warning: cannot reach a daemon at ")


def test_a_host_without_counters_is_reported_unless_a_plugin_attaches_later(build):
    Path("host.c").write_text(
        "#include <dlfcn.h>\nint main(int n, char **words) { dlopen(words[n - 1], RTLD_NOW); }"
    )
    run("cc", "-c", "host.c")
    host = build("host", Path("host.o").resolve())
    assert "no loaded module has counters" in shmprof("run", "--", host, "missing").stderr
    assert shmprof("run", "--", host, build.plugin()).stderr == ""


EVENT = {"message": b"the reason \xff", "pid": 1, "errno": 5, "kind": "failed", "later": 1}


@pytest.mark.parametrize(
    "rest",
    [msgpack.packb(EVENT)[:15], b"\xc1", b"\xdd\xff\xff\xff\xff", msgpack.packb({"pid": "x"})],
    ids=["cut short", "no msgpack", "huge", "wrong types"],
)
def test_it_skips_unknown_events_and_keeps_those_before_a_damaged_one(rest):
    unknown = EVENT | {"kind": "later", "message": b"something else"}
    Path("events").write_bytes(msgpack.packb(unknown) + msgpack.packb(EVENT) + rest)
    said = shmprof("run", "--", "sh", "-c", 'cp events "$SHMPROF_EVENTS_V1"').stderr
    assert said == "shmprof: warning: nothing attached: the reason \ufffd\n"


def test_it_warns_of_processes_that_outlive_the_command(start, build):
    server = start(SHMPROF, "run", "--", build.driver()).do("work 2")
    server("daemonise")
    assert "still running" in server.process.stderr.readline()
    assert calls_in(load("shmprof.snapshot"))["handler"] == 2


def test_it_works_from_a_deep_temporary_directory(build, here):
    (deep := here / ("d" * 120)).mkdir()
    shmprof("run", "--", build.driver(), "work 2", env={"TMPDIR": deep})
    assert calls_in(load("shmprof.snapshot"))["handler"] == 2
