"""`shmprof doctor`: each reason for an empty profile, and what to type next."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from shmprof.cli.doctor import command
from tests.client.test_sandboxes import bubblewrap
from tests.support.commands import NOBODY, SHMPROF, run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.users import as_user

COMPILERS = pytest.mark.parametrize("compiler", [CLANG, Gcc(MAIN_GCC).cc])


def problems(*arguments, **options):
    """By check. Each must say what to do."""
    result = shmprof("doctor", "--json", *arguments, status=None, **options)
    found = [one for one in json.loads(result.stdout)["findings"] if one["verdict"] == "problem"]
    assert (result.returncode, result.stderr) == (bool(found), "")
    assert all(one["remedy"] for one in found)
    return {one["check"]: f"{one['text']}. {one['remedy']}" for one in found}


def type_next(advice, **options):
    return run(*shlex.split(re.search("`(shmprof [^`]*)`", advice)[1]), **options)


@COMPILERS
def test_binaries(build, compiler):
    assert problems(build.sample(compiler=compiler)) == {}
    assert [*problems(build.sample(compiler=compiler, stock=True))] == ["linked"]
    plain = problems(build.sample(compiler=compiler, mode=None, stock=True))
    assert "shmprof cc --coverage" in plain["instrumented"]


def test_an_unpadded_binary(build):
    libs = shmprof("flags", "libs").stdout.split()
    assert [*problems(build("sample", *libs, "sample.c", "sample_library.c", stock=True))] == [
        "padded"
    ]


@COMPILERS
def test_it_says_whether_a_binary_carries_its_map_and_needs_no_tool(build, compiler):
    words = ["env", "PATH=/nowhere", "RUSTUP_HOME=/nowhere", SHMPROF, "doctor"]
    assert "map of 2 source files" in run(*words, build.sample(compiler=compiler)).stdout
    assert "carries no map" in run(*words, build.sample(compiler=compiler, with_map=False)).stdout


def test_what_is_no_binary(here):
    Path("script").write_text("#!/bin/sh\n")
    os.mkfifo("pipe")
    assert [[*problems(name)] for name in ("script", "missing", "pipe", here, "4194305")] == [
        ["binary"],
        *[["subject"]] * 4,
    ]
    assert "run --python" in shmprof("doctor", sys.executable).stdout


def test_with_no_argument_it_follows_the_way_to_a_first_profile(start_daemon, build):
    assert "shmprof daemon" in problems()["daemon"]
    daemon = start_daemon()
    assert f"SHMPROF_SOCKET={daemon.socket}" in problems(env=daemon.env)["counts"]
    shutil.copy(build.sample(with_map=False), "sample")
    run("./sample", env=daemon.env)
    assert problems(env=daemon.env) == {}
    os.unlink("sample")
    assert "--binary" in problems(env=daemon.env)["lines"]


@COMPILERS
def test_an_attached_process_is_found_through_its_own_environment(daemon, start, build, compiler):
    server = start(build.driver(compiler=compiler), env=daemon.env).do("work 7")
    assert problems(server.pid) == {}
    assert re.search(r"7 +handler", type_next(shmprof("doctor", server.pid).stdout).stdout)


def test_processes_that_are_not_attached(start_daemon, start, build, here):
    early = start(env={"SHMPROF_SOCKET": here / "daemon/socket"}).do("work 1")
    assert "no daemon at" in problems(early.pid)["daemon"]
    daemon = start_daemon()
    assert "SHMPROF_RETRY" in problems(early.pid)["attached"]
    assert "nothing has told" in problems(start().do("work 1").pid)["attached"]
    assert [*problems(start(build.driver(stock=True)).do("work 1").pid)] == ["linked"]
    assert [
        *problems(
            start(
                build.driver(
                    "-Wl,--unresolved-symbols=ignore-all", "-no-pie", stock=True, mode=None
                ),
            )
            .do("work 1")
            .pid
        )
    ] == ["instrumented"]
    assert "run --python" in problems(daemon.process.pid)["attached"]

    waiting = start(env=daemon.env | {"SHMPROF_SIGNAL": "USR2"}).do("work 1")
    type_next(problems(waiting.pid)["attached"], env=daemon.env)
    assert problems(waiting.pid) == {}


def test_a_library_that_is_not_linked_is_named(daemon, start, build):
    server = start(env=daemon.env).do(f"load 0 {build.plugin(stock=True)}")
    assert f"{build.plugin(stock=True)} was not linked" in problems(server.pid)["linked"]


def test_a_sandbox_that_cannot_see_the_socket(daemon, start, build):
    sandbox = start(*bubblewrap(build.driver("-static")), env=daemon.env).do("work 1")
    pid = sandbox.pid
    while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        (pid,) = children
    assert "--fd" in problems(pid)["daemon"]


def test_a_process_that_may_not_reach_the_socket(root, daemon, start):
    daemon.directory.chmod(0o700)
    server = start(env=daemon.env, user=NOBODY, group=NOBODY, extra_groups=[]).do("work 1")
    assert f"no permission for {daemon.directory}." in problems(server.pid)["permission"]


def test_a_user_who_may_not_look(root, start_daemon, start):
    daemon = start_daemon(config='[access]\nusers = ["root"]')
    server = start(env=daemon.env).do("work 1")
    for mode, arguments in [(0o755, []), (0o700, []), (0o755, [str(server.pid)])]:
        daemon.directory.chmod(mode)
        with as_user(NOBODY):
            result = CliRunner().invoke(command, ["--json", "--socket", daemon.socket, *arguments])
        assert [one["check"] for one in json.loads(result.output)["findings"]] == ["permission"]
