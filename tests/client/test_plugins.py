"""dlopen and dlclose."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.commands import run, shmprof
from tests.support.pools import get_pool
from tests.support.processes import loss_kinds
from tests.support.stock import stock_calls


def plugin_calls(daemon):
    calls = daemon.calls()
    return calls["plugin_loaded"], calls["plugin_work"], calls["plugin_unloaded"]


def test_a_library_is_counted_from_its_constructor_to_its_destructor(daemon, start, build, version):
    plugin = build.plugin(compiler=f"clang-{version}")
    server = start(env=daemon.env).do(f"load 0 {plugin}", "call 0 4")
    assert plugin_calls(daemon) == (1, 4, 0)
    server.do("unload 0").kill()
    assert plugin_calls(daemon) == (1, 4, 1)
    assert os.listdir() == ["daemon"]


def test_a_library_loaded_a_thousand_times_takes_the_memory_of_one(daemon, start, build):
    server = start(env=daemon.env)

    def memory_after(loads):
        for _ in range(loads):
            server.do(f"load 0 {build.plugin()}", "call 0 1", "unload 0")
        (region,) = daemon.held_regions()
        return region.stat().st_blocks, Path(f"/proc/{server.pid}/statm").read_text().split()[0]

    assert memory_after(1) == memory_after(999)
    assert plugin_calls(daemon) == (1000, 1000, 1000)


def test_a_plugin_works_in_a_host_that_is_not_instrumented(daemon, build):
    host = build("host", "host.c", mode=None, stock=True)
    _, early, late = run(host, build.plugin(), 1000, env=daemon.env).stdout.splitlines()
    assert early == late
    assert plugin_calls(daemon) == (1000, 1000, 1000)
    assert daemon.snapshot().losses == ()


def test_a_host_with_the_library_and_no_counters_attaches_with_its_first_plugin(daemon, build):
    libs = shmprof("flags", "libs").stdout.split()
    run(build("host", "host.c", *libs, mode=None, stock=True), build.plugin(), 3, env=daemon.env)
    assert plugin_calls(daemon) == (3, 3, 3)
    assert daemon.snapshot().series[0].runs == 1


def test_a_library_that_outgrows_the_region_gets_the_process_another(
    start_daemon, start, build, backing
):
    daemon = start_daemon(backing=backing)
    large = build.plugin("-DPADDING=3000000")
    server = start(env=daemon.env).do("thread", "work 2", f"load 0 {large}", "call 0 4", "work 1")
    assert (daemon.calls()["handler"], *plugin_calls(daemon)) == (3, 1, 4, 0)
    assert [series.runs for series in daemon.snapshot().series] == [1, 1]
    assert [(p.pid, p.modules) for p in daemon.ps().processes] == [(server.pid, 2)]


def load_copies(build, numbers):
    return [f"load 0 {os.path.abspath(shutil.copy(build.plugin(), f'{n}.so'))}" for n in numbers]


def plugin_runs(daemon):
    (series,) = [one for one in daemon.snapshot().series if one.paths[-1].endswith(b".so")]
    return series.runs


@pytest.mark.breadth
def test_copies_of_a_library_in_one_process_are_one_process(start_daemon, start, build, backing):
    """With a named backing, they also outgrow the region."""
    daemon = start_daemon(backing=backing)
    server = start(env=daemon.env).do(*load_copies(build, range(200)))
    assert (daemon.calls()["plugin_loaded"], plugin_runs(daemon)) == (200, 1)
    server.do("children 2 call 0 5").finish()
    daemon.wait_for_folds()
    assert (daemon.calls()["plugin_work"], plugin_runs(daemon)) == (10, 3)


def test_children_in_a_pool_count_once_each_whichever_copies_they_load(daemon, start, build):
    server = get_pool(daemon, start(env=daemon.env))
    for numbers in ([0, 1, 2], [3], [4, 5]):  # each stays, so the next one takes another seat
        server("fork")
        server.do(*load_copies(build, numbers))
    assert plugin_runs(daemon) == 3
    server.do("serve 20 2 call 0 1")
    assert plugin_runs(daemon) == 23


def test_a_child_counts_in_a_library_that_its_parent_loaded_late(daemon, start, build):
    server = start(env=daemon.env).do(f"load 0 {build.plugin()}", "children 3 call 0 5")
    daemon.wait_for_folds(left=1)
    assert plugin_calls(daemon) == (1, 15, 0)
    server.do("unload 0", "children 1 work 1")
    assert daemon.snapshot().losses == ()


def test_a_library_loads_while_the_daemon_is_stopped(daemon, start, build):
    server = start(env=daemon.env | {"SHMPROF_TIMEOUT": "1000"}).do("work 1")
    daemon.freeze()
    server.do(f"load 0 {build.plugin()}", "call 0 2")
    daemon.thaw()
    assert plugin_calls(daemon) == (1, 2, 0)


def test_a_library_that_cannot_attach_is_named_and_writes_its_stock_profile(daemon, start, build):
    libs = shmprof("flags", "libs").stdout.split()
    unpadded = build("unpadded.so", *libs, "plugin.c", "-shared", "-fPIC", stock=True)
    start(env=daemon.env).do(
        f"load 0 {unpadded}", "call 0 2", "work 1", "children 1 work 1"
    ).finish()
    assert loss_kinds(daemon.snapshot()) == ["dropped"]
    assert (daemon.calls()["handler"], stock_calls("default.profraw")["plugin_work"]) == (2, 2)


def test_a_library_that_was_unloaded_before_the_attach_is_named(daemon, start, build):
    start().do(f"load 0 {build.plugin()}", "call 0 2", "unload 0", f"attach {daemon.socket}")
    assert loss_kinds(daemon.snapshot()) == ["dropped"]
    assert stock_calls("default.profraw")["plugin_work"] == 2


def test_a_stripped_library_that_exports_one_symbol_is_still_found(daemon, start, build):
    Path("exports").write_text("{ global: plugin_work; local: *; };")
    plugin = build.plugin(f"-Wl,--version-script={Path('exports').resolve()}", "-s")
    start().do(f"load 0 {plugin}", "call 0 3", f"attach {daemon.socket}")
    assert plugin_calls(daemon) == (1, 3, 0)
