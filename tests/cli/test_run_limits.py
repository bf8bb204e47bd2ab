"""`shmprof run` with a private daemon, under low resource limits."""

import os
import sys
from pathlib import Path

import pytest

from shmprof.profile.snapshot_file import load
from tests.support.commands import SHMPROF, run
from tests.support.processes import calls_in


def run_under(limit, *command, **options):
    script = f'ulimit {limit} && exec "$@"'
    return run("bash", "-c", script, "-", SHMPROF, "run", "-o", "out", "--", *command, **options)


@pytest.mark.parametrize(
    ("limit", "named"),
    [
        ("-v 100000", "100000 KiB on address space (`ulimit -v`)"),
        pytest.param("-n 64", "64 on open files (`ulimit -n`)", marks=pytest.mark.wide),
        pytest.param("-f 10", "10 KiB on file size (`ulimit -f`)", marks=pytest.mark.wide),
        pytest.param("-d 30000", "30000 KiB on data size (`ulimit -d`)", marks=pytest.mark.wide),
    ],
)
def test_a_limit_that_is_too_low_is_named_before_the_command_runs(limit, named):
    (line,) = run_under(limit, "touch", "ran", status=125).stderr.splitlines()
    assert (named in line, os.listdir()) == (True, [])


@pytest.mark.parametrize(
    "limit",
    ["-f 10000", *(pytest.param(one, marks=pytest.mark.wide) for one in ("-n 100", "-v 300000"))],
)
def test_it_is_exact_under_a_limit_that_the_command_inherits(build, limit):
    option, value = limit.split()
    script = f"ulimit {option}; echo ${{OPENBLAS_NUM_THREADS-unset}}; $0 'children 3 work 2'"
    result = run_under(limit, "bash", "-c", script, build.driver())
    inherited = [value, os.environ.get("OPENBLAS_NUM_THREADS", "unset")]
    assert (result.stdout.split(), result.stderr) == (inherited, "")
    assert (calls_in(load("out"))["handler"], load("out").losses) == (6, ())


@pytest.mark.wide
def test_a_program_that_is_too_large_for_a_limit_is_a_failure_that_names_it():
    program = """
import contextlib, os
socket = os.environ.pop("SHMPROF_SOCKET")
import shmprof.client as client
counters = [client.Counter(f"c{number}") for number in range(8000)]
with contextlib.suppress(Exception):
    client.attach(socket, source=[])
"""
    result = run_under("-f 2000", sys.executable, "-c", program, status=125)
    assert "counts are missing because of the limit of 2000 KiB on file size" in result.stderr


@pytest.mark.wide
def test_children_that_are_too_many_for_a_limit_are_a_failure_that_names_it(build):
    """Each child waits for its own, and the last one until the daemon has turned somebody away."""
    script = Path("wait")
    script.write_text(f"#!/bin/sh\nuntil '{SHMPROF}' ps 2>&1 | grep -q descriptors; do :; done\n")
    script.chmod(0o755)
    result = run_under("-n 100", build.driver(), f"{60 * 'children 1 '}spawn ./wait", status=125)
    assert "the limit of 100 on open files" in result.stderr.splitlines()[-1]


@pytest.mark.wide
def test_a_child_that_finds_no_descriptor_and_is_still_counted_is_no_failure(build):
    run_under("-n 100", build.driver(), "limit_files 3,children 2 work 3")
    assert (calls_in(load("out"))["handler"], load("out").losses) == (6, ())
