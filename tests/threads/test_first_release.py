"""Lanes beside the libraries and the daemon of the first release, which know nothing of them."""

import errno
from pathlib import Path

import pytest

from tests.support.commands import PROGRAMS
from tests.support.compilers import CLANG
from tests.support.processes import calls_in
from tests.support.release import old_environment, old_shmprof

pytestmark = pytest.mark.wide


def built_by_it(name, *words):
    assert "--threads" not in old_shmprof("cc", "--help").stdout
    old_shmprof("cc", "--coverage", CLANG, "-fprofile-update=atomic", "-w", *words, "-o", name)
    return Path(name).absolute()


@pytest.fixture
def old_plugin():
    return built_by_it("old.so", PROGRAMS / "plugin.c", "-shared", "-fPIC")


def counted(daemon):
    snapshot = daemon.snapshot()
    calls = calls_in(snapshot)
    return calls["toil"], calls["plugin_work"], snapshot.losses


@pytest.mark.parametrize("late", [False, True])
def test_a_program_that_is_linked_with_an_old_library_counts_atomically(
    daemon, start, build, old_plugin, late
):
    server = start(build.crew(old_plugin), env={} if late else daemon.env)
    server.do(f"load 0 {old_plugin}", "together 4 100000", f"attach {daemon.socket}")
    server.do("in_plugin 2 100", "together 4 100000", "children 2 together 2 1000")
    assert (counted(daemon), server("highest_lane")) == ((804_000, 200, ()), 0)


def test_an_old_plugin_attaches_by_itself_and_leaves_the_lanes_alone(
    daemon, start, build, old_plugin
):
    server = start(build.crew(), env=daemon.env).do(f"load 0 {build.plugin()}", "busy 2")
    server.do(f"load 0 {old_plugin}", "children 2 together 2 1000,call 0 5")
    calls = server("stop")
    server.do("in_plugin 4 100")
    assert (counted(daemon), server("highest_lane")) == ((calls + 4000, 410, ()), 4)


def test_a_plugin_with_lanes_counts_atomically_in_an_old_program(daemon, start, build):
    server = start(built_by_it("old", "-DCREW", PROGRAMS / "driver.c")).do("together 1 1")
    server.do(f"load 0 {build.plugin(threads=True)}", "in_plugin 4 100000")
    server.do(f"attach {daemon.socket}", "children 1 in_plugin 4 100000")
    assert counted(daemon) == (1, 800_000, ())


def test_an_old_program_forks_twice_over_with_a_plugin_that_has_a_map(daemon, start, build):
    server = start(built_by_it("old", PROGRAMS / "driver.c"), env=daemon.env)
    server.do(f"load 0 {build.plugin()}", "call 0 1", "children 2 children 2 call 0 5")
    snapshot = daemon.snapshot()
    assert (calls_in(snapshot)["plugin_work"], snapshot.losses) == (21, ())


def test_an_old_daemon_refuses_lanes_and_takes_any_other_new_program(start_daemon, start, build):
    daemon = start_daemon(env=old_environment())
    assert start(build.crew(), env=daemon.env)("status") == -errno.EPROTONOSUPPORT
    start(build.crew(threads=False), env=daemon.env).do("together 1 5", "children 1 work 2")
    assert (daemon.calls()["toil"], daemon.calls()["handler"]) == (5, 2)
