"""Redis from Debian's source package, built with GCC. `make soak` takes 100 exports under load."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.servers.test_redis import assert_warns_only_of_threads, redis, work_in_a_sandbox  # noqa: F401
from tests.support.commands import environment, run, shmprof
from tests.support.debian import redis_in_git
from tests.support.elsewhere import below, read_in_a_clone
from tests.support.gcc import MAIN_GCC, Gcc, export_in_place
from tests.support.genhtml import AS_STOCK
from tests.support.oracles import assert_same, gcov_facts, lcov_facts
from tests.support.processes import wait_until
from tests.support.stock import export_lcov, read_lcov

pytestmark = [pytest.mark.wide, pytest.mark.timeout(7200), pytest.mark.xdist_group("redis-gcc")]

GCC = Gcc(MAIN_GCC)
EXPORTS = int(os.environ.get("EXPORTS", "1"))


@pytest.fixture(scope="module")
def binary(shared_directory):
    source = redis_in_git(shared_directory / "redis-gcc") / "src"
    variables = [f"CC=shmprof cc {GCC.cc}", "MALLOC=libc", "OPTIMIZATION=-O1", "DEBUG="]
    variables += ["REDIS_CFLAGS=--coverage", "REDIS_LDFLAGS=--coverage"]
    run("make", "-j2", "-C", source, "redis-server", "redis-benchmark", *variables)
    return source / "redis-server"


def test_a_clone_alone_gives_what_gcov_gives_beside_the_build(binary, daemon):
    work_in_a_sandbox(binary, daemon)
    export_in_place("--strict", env=daemon.env)
    top = binary.parents[1]
    expected = below(top, gcov_facts(GCC, sorted(top.rglob("*.gcda"))))
    text, said = read_in_a_clone(daemon, top, "setGenericCommand", AS_STOCK)
    assert_same(lcov_facts(text), expected)
    assert_warns_only_of_threads(said)


def test_a_thousand_sets_show_live_and_after_kill_9(redis, binary, daemon):  # noqa: F811
    redis.set_keys(1000)
    for _ in ("live", "killed"):
        assert daemon.calls()["setCommand"] == 1000
        export_in_place("--strict", env=daemon.env)
        report = GCC.report(binary.with_name("t_string.gcda"))["t_string.c"]
        assert report["FNDA"]["setCommand"] == 1000
        assert export_lcov("--strict", env=daemon.env)[0]["t_string.c"] == report
        redis.process.kill()
        redis.process.wait()


def test_gcov_lcov_and_gcovr_take_exports_made_under_load(redis, binary, daemon):  # noqa: F811
    command = [binary.with_name("redis-benchmark"), "-s", "redis.sock", "-l", "-P", "50", "-q"]
    command += ["-t", "set,get,incr,sadd,hset,zadd", "-r", "1000", "-n", "5000"]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL) as load:
        try:
            wait_until(lambda: daemon.calls()["zaddCommand"])
            for number in range(EXPORTS):
                shmprof("snapshot", "-o", f"snapshot-{number}", env=daemon.env)
            assert load.poll() is None
        finally:
            load.kill()

    source, commands, repaired = binary.parent, [], 0
    for number in range(EXPORTS):
        repaired += "repaired" in export_in_place("--strict", f"snapshot-{number}")
        files = GCC.report(*source.glob("*.gcda"))
        counts = [n for file in files.values() for kind in file.values() for n in kind.values()]
        assert 0 <= min(counts) <= max(counts) < 2**40
        commands.append(files["server.c"]["FNDA"]["call"])

        captured = run("lcov", "-q", "--capture", "--no-recursion", "-d", source, "-o", "out.info")
        assert [line for line in captured.stderr.splitlines() if "redefined" not in line] == []
        assert (
            read_lcov(Path("out.info").read_text())[f"{source}/server.c"]["FNDA"]["call"]
            == commands[-1]
        )
        assert run("gcovr", "-j2", "--root", source, cwd=source).stderr == ""
    assert commands == sorted(set(commands))
    print(f"{repaired} of {EXPORTS} exports were repaired")
