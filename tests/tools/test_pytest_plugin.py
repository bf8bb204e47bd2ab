"""A window for each test."""

import json
import sys

import pytest

from tests.support.commands import run, shmprof
from tests.support.python import write

SUITE = """
    import os, subprocess, pytest

    @pytest.fixture(scope="session")
    def server():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([os.environ["SERVER"]], **pipes) as process:
            def ask(line):
                print(line, file=process.stdin, flush=True)
                return process.stdout.readline()
            ask("setup")
            yield ask

    @pytest.mark.parametrize("calls", [2, 3])
    def test_works(server, calls):
        server(f"work {calls}")

    def test_fails(server):
        server("cold 1")
        assert not os.environ.get("FAIL")
"""


@pytest.fixture
def run_suite(build):
    write("test_server.py", SUITE)

    def run_suite(*options, env, status=0):
        env = env | {"SERVER": build.driver()}
        return run(sys.executable, "-m", "pytest", "-q", *options, env=env, status=status)

    return run_suite


def which_ran(function, daemon):
    listed = json.loads(
        shmprof("window", "list", "--json", "--ran", function, env=daemon.env).stdout
    )
    return {one["name"].partition("::")[2]: one["ran"][function] for one in listed["windows"]}


def test_each_test_gets_a_window_and_a_second_run_replaces_them(daemon, run_suite):
    run_suite("--shmprof", env=daemon.env)
    said = run_suite("--shmprof", env=daemon.env | {"FAIL": 1}, status=1).stdout
    assert "3 windows kept" in said
    assert which_ran("handler", daemon) == {"test_works[2]": 2, "test_works[3]": 3}
    assert which_ran("setup", daemon) == {"test_fails": 1}


def test_it_is_off_unless_asked_for(daemon, run_suite):
    write(
        "conftest.py",
        "import sys\ndef pytest_unconfigure():\n    assert 'msgpack' not in sys.modules",
    )
    assert "shmprof" not in run_suite(env=daemon.env).stdout
    assert "no window" in shmprof("window", "list", env=daemon.env).stdout


def test_only_the_named_processes_are_in_the_windows(daemon, run_suite):
    options = ["--shmprof", "--shmprof-socket", daemon.socket, "--shmprof-name", "other"]
    run_suite(*options, env=daemon.env)
    assert daemon.snapshot(window="test_server.py::test_fails").series == ()


def test_without_a_daemon_the_tests_pass_and_the_run_fails(run_suite):
    said = run_suite("--shmprof", env={}, status=1).stdout
    assert ("3 passed" in said, "3 tests have no window: there is no daemon" in said) == (
        True,
        True,
    )


@pytest.mark.parametrize("workers", [["-n", 1], ["-n", 2], ["-d", "--tx", "2*popen"]])
def test_the_workers_of_xdist_are_refused(daemon, run_suite, workers):
    assert "-n 0" in run_suite("--shmprof", *workers, env=daemon.env, status=4).stderr
    assert "3 windows kept" in run_suite("--shmprof", *workers, "-n", 0, env=daemon.env).stdout
