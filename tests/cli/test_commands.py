"""ps, snapshot, show, export, merge and forget, as a user types them."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest

from shmprof.cli.group import COMMANDS
from tests.support.commands import SHMPROF, error_of, run, shmprof
from tests.support.stock import export_profdata, stock_calls

EXPORT = ["export", "--format", "profdata", "-o", "out"]


def shown(*arguments, **options):
    """The calls of `handler` by series name."""
    output = shmprof("show", "--json", "--function", "handler", *arguments, **options).stdout
    return {one["name"]: one["functions"][0]["count"] for one in json.loads(output)["series"]}


@pytest.fixture
def web_and_job(daemon, start, build):
    """A running `web` that has handled 7 requests, and an ended `job` of another build, with 2."""
    run(
        build.driver("-O1"),
        "work 2",
        env=daemon.env | {"SHMPROF_NAME": "job", "SHMPROF_LABELS": "env=test"},
    )
    return start(env=daemon.env | {"SHMPROF_NAME": "web", "SHMPROF_LABELS": "env=prod,zone=a"}).do(
        "work 7"
    )


def test_ps_lists_the_running_processes(daemon, web_and_job):
    heading, row = shmprof("ps", "--socket", daemon.socket).stdout.splitlines()
    assert dict(zip(heading.split(), row.split(), strict=False)).items() >= {
        ("PID", str(web_and_job.pid)),
        ("NAME", "web"),
        ("LABELS", "env=prod,zone=a"),
    }
    (process,) = json.loads(shmprof("ps", "--json", env=daemon.env).stdout)["processes"]
    assert (process["pid"], process["labels"]) == (web_and_job.pid, {"env": "prod", "zone": "a"})


def test_ps_starts_without_numpy(daemon):
    imports = run(sys.executable, "-X", "importtime", SHMPROF, "ps", env=daemon.env).stderr
    assert ("shmprof.control" in imports, "numpy" in imports) == (True, False)


def test_show_lists_the_busiest_functions_first(daemon, web_and_job):
    lines = shmprof("show", "--name", "web", "--top", "1", env=daemon.env).stdout.splitlines()
    assert lines[0].startswith("web{env=prod,zone=a}")
    assert [line.split()[:2] for line in lines[2:]] == [
        ["ran", "from"],
        ["CALLS", "FUNCTION"],
        ["7", "handler"],
        ["and", "2"],
    ]


def test_selectors_work_on_a_daemon_and_on_a_file(daemon, web_and_job):
    shmprof("snapshot", "-o", "saved", env=daemon.env)
    job = json.loads(shmprof("show", "--json", "--name", "job", "saved").stdout)["series"][0]
    for source in (["--socket", daemon.socket], ["saved"]):
        assert shown(*source) == {"job": 2, "web": 7}
        assert shown(*source, "--label", "env=prod", "--label", "zone=a") == {"web": 7}
        assert shown(*source, "--build", job["build"][:8]) == {"job": 2}
        assert shown(*source, "--build", job["build_id"].upper()) == {"job": 2}
        assert shown(*source, "--name", "job", "--label", "env=prod") == {}
    assert shown("--pid", web_and_job.pid, env=daemon.env) == {"web": 7}


def test_merge_adds_runs_up(build):
    for count in (2, 3):
        shmprof("run", "-o", count, "--", build.driver(), f"work {count}")
    assert shmprof("merge", "-o", "2", "2", "3").stderr == ""
    assert stock_calls(export_profdata("out", "2"))["handler"] == 5


def test_merge_warns_of_two_snapshots_of_one_daemon(daemon, web_and_job):
    for name in ("early", "late"):
        shmprof("snapshot", "-o", name, env=daemon.env)
    assert "counts twice" in shmprof("merge", "-o", "both", "early", "late").stderr
    shmprof(*EXPORT, "--strict", "both", status=1)


def test_forget_needs_a_selector_or_all(daemon, web_and_job):
    shmprof("forget", env=daemon.env, status=2)
    shmprof("forget", "--all", "--name", "web", env=daemon.env, status=2)
    assert shmprof("forget", "--name", "job", env=daemon.env).stdout == "Forgot 1 series.\n"
    assert shown(env=daemon.env) == {"web": 7}


@pytest.mark.parametrize("kind", ["profdata", "lcov"])
def test_with_no_counts_the_export_says_why_and_writes_nothing(daemon, build, kind):
    export = ["export", "--format", kind, "-o", "out", "--socket", daemon.socket]
    assert "nothing has attached" in error_of(*export)
    run(build.driver(), "work 1", env=daemon.env)
    assert "nothing matches --name web" in error_of(*export, "--name", "web")
    assert not os.path.exists("out")


def test_readers_fall_back_on_the_last_run_only_if_no_socket_was_named(build):
    assert "shmprof daemon" in error_of("show")
    shmprof("run", "--", build.driver(), "work 3")
    assert "reads ./shmprof.snapshot" in shmprof("show").stderr
    assert shown() == {"driver": 3}
    assert "no daemon at missing" in error_of("show", env={"SHMPROF_SOCKET": "missing"})


@pytest.mark.parametrize("command", [["ps"], ["show"], ["snapshot", "-o", "out"], EXPORT], ids=str)
def test_a_socket_with_no_daemon_behind_it_is_explained(command):
    assert "no daemon at missing. Start one" in error_of(*command, "--socket", "missing")
    with socket.socket(socket.AF_UNIX) as other:
        other.bind("other")
        other.listen()
        assert "belongs to another program" in error_of(*command, "--socket", "other")
    assert "stale" in error_of(*command, "--socket", "other")
    assert "longer than 107" in error_of(*command, "--socket", "s" * 200)
    assert os.listdir() == ["other"]


@pytest.mark.parametrize("command", [["show"], EXPORT, ["merge", "-o", "out"]], ids=str)
def test_a_bad_file_is_named_and_nothing_is_written(build, command):
    shmprof("run", "-o", "good", "--", build.driver(), "work 3")
    Path("cut").write_bytes(Path("good").read_bytes()[:-20])
    assert "cannot read cut: it is cut short" in error_of(*command, "good", "cut")
    assert "not a shmprof snapshot" in error_of(*command, "good", build.driver())
    assert "cannot read missing" in error_of(*command, "missing")
    assert sorted(os.listdir()) == ["cut", "good"]


@pytest.mark.parametrize("output", ["missing/out", ".", "new/", "/proc/out"])
def test_an_output_that_cannot_be_written_is_explained(daemon, web_and_job, output):
    for command in (["snapshot"], EXPORT[:3]):
        assert f"cannot write {output}" in error_of(*command, "-o", output, env=daemon.env)
    assert os.listdir() == ["daemon"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["show", "--label", "novalue"],
        ["show", "--name", ""],
        ["show", "--build", "xyz"],
        ["show", "--pid", "1", "file"],
        ["show", "--socket", "s", "file"],
        [*EXPORT, "--include", "*.c"],
        ["export", "--format", "xml", "-o", "out"],
        ["merge", "-o", "out"],
        ["frobnicate"],
    ],
    ids=str,
)
def test_wrong_usage_exits_with_2(arguments):
    assert "Traceback" not in shmprof(*arguments, status=2).stderr


def test_names_and_labels_cannot_steer_the_terminal(daemon, start):
    name = os.fsdecode(b"web\x1b[2J\nforged \xff")
    start(env=daemon.env | {"SHMPROF_NAME": name, "SHMPROF_LABELS": "k=\x07\u202e!"}).do("work 1")
    for command in (["ps"], ["show", "--name", name], ["forget", "--name", name]):
        output = shmprof(*command, env=daemon.env).stdout
        assert r"web\x1b[2J\nforged \xff" in output or output == "Forgot 1 series.\n"
        assert output.replace("\n", "").isprintable()
    daemon.stop()
    assert all(line[:-1].isprintable() and line[0].isdigit() for line in daemon.log)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    assert f"Usage: shmprof {command}" in shmprof(command, "--help").stdout
