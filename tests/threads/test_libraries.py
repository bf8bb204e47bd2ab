"""Libraries with lanes, in hosts that have lanes and in hosts that have none."""

from pathlib import Path

import pytest

from tests.support.commands import PROGRAMS, run
from tests.support.compilers import MAIN_VERSION
from tests.support.processes import calls_in, loss_kinds
from tests.support.stock import stock_calls


def counted(daemon):
    snapshot = daemon.snapshot()
    return calls_in(snapshot)["plugin_work"], loss_kinds(snapshot)


@pytest.mark.breadth
def test_a_plugin_counts_in_the_hosts_lanes_and_keeps_them_over_a_reload(
    start_daemon, start, build, compiler, backing
):
    daemon, plugin = start_daemon(backing=backing), build.plugin(compiler=compiler, threads=True)
    server = start(build.crew(compiler=compiler), env=daemon.env | {"SHMPROF_LOG": "stderr"})
    server.do("together 2 1", f"load 0 {plugin}", "in_plugin 4 1000000", "unload 0")
    server.do("together 8 1", f"load 0 {plugin}", "in_plugin 12 100000")
    assert counted(daemon) == (5_200_000, [])
    assert "atomics" not in server.finish()[1]


def test_a_plugin_that_outgrows_the_region_takes_the_running_threads_along(daemon, start, build):
    plugin = build.plugin("-DPADDING=100000", threads=True)
    server = start(build.crew(), env=daemon.env).do("busy 3", f"load 0 {plugin}")
    calls = server("stop")
    server.do("in_plugin 4 100000")
    assert (counted(daemon), daemon.calls()["toil"]) == ((400_000, []), calls)


def test_an_unattached_plugin_writes_its_lanes_when_it_is_unloaded(start, build):
    server = start(build.crew(), env={"LLVM_PROFILE_FILE": "%m.profraw"})
    server.do(f"load 0 {build.plugin(threads=True)}", "in_plugin 4 100000", "unload 0")
    assert stock_calls(*run("sh", "-c", "ls *.profraw").stdout.split())["plugin_work"] == 400_000


@pytest.mark.parametrize("host", ["plain", "stock"])
@pytest.mark.breadth
def test_in_a_host_with_no_lanes_a_plugin_counts_atomically(daemon, start, build, compiler, host):
    options = {"stock": True} if host == "stock" else {}
    program = build.crew(threads=False, compiler=compiler, **options)
    server = start(program, env=daemon.env | {"SHMPROF_LOG": "stderr", "GCOV_PREFIX": "."})
    server.do(f"load 0 {build.plugin(compiler=compiler, threads=True)}", "in_plugin 4 1000000")
    assert counted(daemon) == (4_000_000, [])
    assert "plugin.so counts with atomics" in server.finish()[1]


def test_a_plugin_whose_code_may_not_be_changed_is_a_named_loss(daemon, start, build):
    server = start(build.crew(threads=False), env=daemon.env).do("deny_writable_code")
    server.do(f"load 0 {build.plugin(threads=True)}", "call 0 1000")
    assert counted(daemon) == (1000, ["crowded"])


@pytest.mark.parametrize("loaded", ["at startup", "beside threads"])
def test_a_library_that_uses_gs_ends_the_lanes_of_its_whole_process(daemon, start, build, loaded):
    library = build("gs.so", "gs_user.c", "-DWAY=3", "-shared", "-fPIC", threads=True)
    linked = [library] * (loaded == "at startup")
    server = start(build.crew(*linked), env=daemon.env).do("busy 2", f"load 0 {library}")
    calls = server("stop")
    server.do("call 0 1", "work 5", "in_plugin 3 100", "together 4 100000")
    assert counted(daemon) == (301, [])
    assert (daemon.calls()["handler"], daemon.calls()["toil"]) == (5, calls + 400_000)


def test_a_library_without_the_option_that_has_libc_start_threads_ends_the_lanes(
    daemon, start, build
):
    Path("timers.c").write_text("int timer_create(); void *timers = timer_create;")
    library = build.plugin("-w", Path("timers.c").absolute())
    server = start(build.crew(library), env=daemon.env).do("together 4 100000")
    assert (daemon.calls()["toil"], server("highest_lane")) == (400_000, 0)


def test_threads_that_get_past_the_executable_are_a_named_loss_at_its_exit(daemon, build):
    Path("next.c").write_text(
        "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <pthread.h>\n"
        '#define pthread_create ((typeof(&pthread_create))dlsym(RTLD_NEXT, "pthread_create"))\n'
        f'#include "{PROGRAMS}/thread_library.c"\n'
    )
    library = build("next.so", Path("next.c").absolute(), "-shared", "-fPIC", mode=None, stock=True)
    options = {"compiler": f"clang++-{MAIN_VERSION}", "threads": True}
    run(build("sources", "thread_sources.cpp", library, **options), "library", env=daemon.env)
    assert loss_kinds(daemon.snapshot()) == ["crowded"]


def test_a_plugin_with_atomics_works_in_a_host_with_lanes(daemon, start, build):
    plugin = build.plugin("-fprofile-update=atomic")
    start(build.crew(), env=daemon.env).do(f"load 0 {plugin}", "in_plugin 4 100000")
    assert counted(daemon) == (400_000, [])
