"""Kills, forks, sandboxes and every way to attach, for programs that GCC built."""

import errno
import os
import signal
from pathlib import Path

import pytest

from shmprof.profile.snapshot_file import load
from tests.client.test_fork import lines_that_ran
from tests.client.test_sandboxes import OWN_CALLS, bubblewrap
from tests.client.test_ways_in import region_file
from tests.support.commands import NOBODY, run, shmprof
from tests.support.compilers import CLANG, call_numbers
from tests.support.gcc import MAIN_GCC, Gcc, export_gcda, take_gcda
from tests.support.processes import calls_in, loss_kinds, wait_until
from tests.support.stock import export_lcov, export_profdata, stock_calls

GCC = Gcc(MAIN_GCC).cc
LIBRARIES = ["-lpthread", "-ldl"]  # conda's GCC builds for an older glibc


@pytest.fixture
def driver(build):
    return build.driver(*LIBRARIES, compiler=GCC)


@pytest.fixture
def pgo_driver(build):
    return build.driver("-O2", *LIBRARIES, mode="--pgo", compiler=GCC)


@pytest.fixture
def any_driver(build, gcc):
    return build.driver(*LIBRARIES, compiler=gcc.cc)


def files_beside(*programs):
    return {name: data for one in programs for name, data in take_gcda(one.parent).items()}


def test_counts_are_live_and_outlast_sigkill(start_daemon, start, driver, backing):
    daemon = start_daemon(backing=backing)
    server = start(driver, env=daemon.env).do("work 7")
    assert daemon.calls()["handler"] == 7
    server.kill()
    assert export_lcov("--strict", env=daemon.env)[0]["driver.c"]["FNDA"]["handler"] == 7


def test_counts_outlast_abort_and_underscore_exit(daemon, any_driver):
    run(any_driver, "work 3,abort", env=daemon.env | {"SHMPROF_NAME": "a"}, status=-signal.SIGABRT)
    run(any_driver, "work 5,_exit 0", env=daemon.env | {"SHMPROF_NAME": "b"})
    assert [daemon.calls(name=name)["handler"] for name in "ab"] == [3, 5]


@pytest.mark.parametrize("standard", ["gnu11", "c11"])  # only the first turns fork into __gcov_fork
def test_both_arms_of_a_fork_and_the_program_that_it_execs_are_reported(daemon, build, standard):
    program = build("forks", "forks.c", f"-std={standard}", compiler=GCC)
    run(program, "exec", build.sample(compiler=GCC), env=daemon.env)
    files, _ = export_lcov("--strict", env=daemon.env)
    # GCC takes it that execl returns, so a stock run shows the line after it too.
    assert lines_that_ran(files["forks.c"]) - {"exec failed"} == {"child arm", "parent arm", "end"}
    assert files["forks.c"]["FNDA"]["step"] == 2
    assert files["sample_library.c"]["FNDA"]["collatz_steps"] == 5
    assert files_beside(program) == {}


def test_the_lines_after_a_double_fork_show_as_run(daemon, build):
    run(build("forks", "forks.c", compiler=GCC), "daemonise", env=daemon.env)
    files, said = export_lcov(env=daemon.env)
    expected = {"first parent", "first child", "second parent", "second child", "end"}
    assert (lines_that_ran(files["forks.c"]), said) == (expected, "")


def test_the_set_up_before_ten_children_counts_once(daemon, start, any_driver):
    start(any_driver, env=daemon.env).do("setup", "children 10 work 1")
    calls = daemon.calls()
    assert (calls["setup"], calls["handler"], daemon.snapshot().series[0].runs) == (1, 10, 11)


def test_workers_that_drop_privileges_count_exactly(root, daemon, start, driver):
    start(driver, env=daemon.env).do(f"children 2 setuid {NOBODY},work 100000")
    files, said = export_lcov("--strict", env=daemon.env)
    assert files["driver.c"]["FNDA"]["handler"] == 200_000
    assert "below zero" not in said


def test_workers_with_no_environment_and_no_descriptors_are_counted(daemon, start, driver):
    start(driver, env=daemon.env).do("clearenv", "close_all", "children 3 close_all,work 100000")
    assert (daemon.calls()["handler"], daemon.snapshot().losses) == (300_000, ())


def test_in_bubblewrap_the_counts_are_the_same_as_outside(daemon, build):
    static, steps = build.driver("-static", mode="--pgo", compiler=GCC), "hot 5,children 2 cold 3"
    run(static, steps, env=daemon.env | {"SHMPROF_NAME": "outside"})
    command = ["run", "--fd", "--name", "inside", "--", *bubblewrap(static), steps]
    assert shmprof(*command, env=daemon.env).stderr == ""
    assert daemon.calls(name="inside") == daemon.calls(name="outside")
    assert daemon.targets(name="inside") == [("setup", 6), ("handler", 5)]


def test_counting_and_exit_need_no_system_call(daemon, start, pgo_driver, build):
    server = start(pgo_driver, env=daemon.env).do(f"load 0 {build.plugin(compiler=GCC)}")
    server.do(f"allow_only {call_numbers(*OWN_CALLS)}", "hot 5", "call 0 2")
    assert server.finish() == (0, "")
    assert daemon.targets() == [("handler", 5)]


def test_a_second_run_of_the_binary_leaves_the_first_untouched(daemon, start, driver):
    server = start(driver, env=daemon.env).do("work 4")
    run(driver, "pid", env=daemon.env)
    run(driver, "work 100")
    assert files_beside(driver)
    server.do("dump", "work 1")
    assert daemon.calls(pid=server.pid)["handler"] == 5


@pytest.mark.parametrize("late", [False, True])
def test_the_programs_own_dump_and_reset_change_nothing(daemon, any_driver, late):
    run(any_driver, "work 1000")  # a file that a dump would add to the counters
    steps = f"work 2,attach {daemon.socket},dump,work 1,dump,reset,work 2"
    run(any_driver, steps, env={} if late else daemon.env)
    assert (daemon.calls()["handler"], daemon.snapshot().losses) == (5, ())
    assert calls_in_files(any_driver.parent)["handler"] == 1000
    files_beside(any_driver)


def calls_in_files(directory):
    shmprof("merge", "-o", "stock", directory)
    return calls_in(load("stock"))


def test_a_file_that_libgcov_added_before_the_attach_is_named(daemon, driver):
    run(driver, "work 1000")
    run(driver, f"dump,attach {daemon.socket}")
    files_beside(driver)
    assert loss_kinds(daemon.snapshot()) == ["merged"]


def test_calls_split_90_to_10_are_there_after_sigkill(daemon, start, build, gcc):
    program = build.driver("-O2", *LIBRARIES, mode="--pgo", compiler=gcc.cc)
    start(program, env=daemon.env).do("hot 90", "cold 10").kill()
    assert daemon.targets() == [("handler", 90), ("setup", 10)]


@pytest.mark.parametrize("atomic", [False, True])
def test_four_threads_in_one_function(daemon, build, gcc, atomic):
    flags = ["-fprofile-update=atomic"] * atomic
    run(build("racers", "racers.c", *flags, "-lpthread", compiler=gcc.cc), env=daemon.env)
    files, said = export_lcov(env=daemon.env | gcc.env)
    calls = files["racers.c"]["FNDA"]["contended"]
    if atomic:
        assert (calls, said) == (4_000_000, "")
    else:
        assert 0 < calls <= 4_000_000
        assert "--threads" in said
        assert "below zero" not in said


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -fprofile-update=atomic"])
def test_attaching_and_switching_beside_threads_loses_and_invents_nothing(
    start_daemon, build, flags
):
    program = build("threads", "threads.c", *flags.split(), "-fno-early-inlining", compiler=GCC)
    daemons, expected = [start_daemon("first"), start_daemon("second")], [0] * 4
    for _ in range(10):
        counts = run(program, *(daemon.socket for daemon in daemons)).stdout.split()
        expected = [before + int(count) for before, count in zip(expected, counts, strict=False)]
    found = [daemon.calls() for daemon in daemons]
    assert [sum(calls[f"work{index}"] for calls in found) for index in range(4)] == expected


@pytest.mark.parametrize("threaded", [False, True])
def test_each_stop_of_a_journey_holds_its_own_counts(daemon, start, pgo_driver, threaded):
    server = start(pgo_driver).do(*["thread"] * threaded, "hot 1")
    server.do(f"attach_fd {server('connect', daemon.socket)}", "hot 2")
    server.do(f"attach_region {region_file(server('size'), 'region')}", "hot 4")
    server.do(f"attach_memory {region_file(server('size'), 'memory')}", "hot 8")
    assert server.do("detach", "hot 16").finish() == (0, "")
    stops = [daemon.snapshot(), load("region"), load("memory")]
    assert [calls_in(snapshot)["handler"] for snapshot in stops] == [3, 4, 8]
    assert calls_in_files(pgo_driver.parent)["handler"] == 16
    assert "16  handler" in shmprof("show", pgo_driver.parent, "--function", "dispatch").stdout
    files_beside(pgo_driver)


def test_size_is_enough_for_a_region_from_the_environment(start, pgo_driver, build):
    plugin = build.plugin(compiler=GCC)
    size = int(shmprof("size", pgo_driver, plugin).stdout)
    with open(region_file(size), "r+b") as region:
        env = {"SHMPROF_REGION_FD": region.fileno()}
        server = start(pgo_driver, env=env, pass_fds=[region.fileno()])
    server.do(f"load 0 {plugin}", "call 0 3", "hot 2")
    assert server("size") <= size <= 2 * server("size")
    calls = calls_in(load("region"))
    assert (calls["plugin_work"], calls["handler"], load("region").losses) == (3, 2, ())


def test_a_process_attaches_on_a_signal(daemon, start, driver):
    server = start(driver, env=daemon.env | {"SHMPROF_SIGNAL": "USR2"}).do("work 3")
    assert server("status") == -errno.ENOTCONN
    shmprof("attach", server.pid, env=daemon.env)
    assert daemon.calls()["handler"] == 3


def test_a_process_retries_until_a_daemon_appears(start_daemon, start, driver, here):
    env = {"SHMPROF_SOCKET": here / "daemon/socket", "SHMPROF_RETRY": "0.02"}
    server = start(driver, env=env).do("work 3")
    daemon = start_daemon()
    wait_until(lambda: server("status") == 0)
    assert daemon.calls()["handler"] == 3


def test_a_family_that_attaches_late_reports_its_common_work_once(daemon, start, driver):
    """libgcov has zeroed each child, so here the parent has to attach."""
    server = start(driver).do("setup", "work 2", f"children 3 attach {daemon.socket},work 10")
    server.do(f"attach {daemon.socket}")
    calls = daemon.calls()
    assert (calls["setup"], calls["handler"], daemon.snapshot().losses) == (1, 32, ())


@pytest.mark.parametrize("how", ["spawn", "vfork"])
def test_a_spawned_program_attaches_as_itself(daemon, start, build, driver, how):
    sample = build.sample(compiler=GCC)
    start(driver, env=daemon.env).do("work 2", f"{how} {sample} 5 >&2", "work 1")
    assert daemon.calls(name="driver")["handler"] == 3
    assert daemon.calls(name="sample")["collatz_steps"] == 5
    assert files_beside(driver, sample) == {}


def test_a_library_is_counted_through_loading_and_unloading(daemon, start, build, gcc):
    options = {"mode": "--pgo", "compiler": gcc.cc}
    program, plugin = build.driver("-O2", *LIBRARIES, **options), build.plugin(**options)
    server = start(program, env=daemon.env)
    for _ in range(3):
        server.do(f"load 0 {plugin}", "call 0 2", "unload 0")
    server.do("hot 1", "dump", "reset")
    calls = daemon.calls()
    assert [calls[f"plugin_{name}"] for name in ("loaded", "work", "unloaded")] == [3, 6, 3]
    assert (server.finish(), files_beside(program, plugin)) == ((0, ""), {})


def test_a_call_into_a_library_is_named(daemon, start, build):
    options = {"mode": "--pgo", "compiler": GCC}
    plugin = build.plugin(**options)
    program = build.driver("-O2", "-Wl,--no-as-needed", plugin, **options)
    start(program, env=daemon.env).do(f"load 0 {plugin}", "dispatch 0 7", "hot 2")
    assert daemon.targets() == [("plugin_work", 7), ("handler", 2)]


@pytest.mark.parametrize(
    "linker",
    ["bfd", *(pytest.param(one, marks=pytest.mark.wide) for one in ("gold", "lld", "mold"))],
)
def test_a_program_links_against_a_library_that_needs_another(daemon, linker, here):
    Path("inner.c").write_text("int inner(void) { return 0; }")
    Path("outer.c").write_text("int inner(void); int outer(void) { return inner(); }")
    Path("main.c").write_text("int outer(void); int main(void) { return outer(); }")
    cc = ["cc", "--coverage", GCC, *Gcc(MAIN_GCC).linker(linker), "-fPIC"]
    shmprof(*cc, "-shared", "inner.c", "-o", "inner.so")
    shmprof(*cc, "-shared", "outer.c", here / "inner.so", "-o", "outer.so")
    shmprof(*cc, "-rdynamic", "main.c", here / "outer.so", here / "inner.so")
    run("./a.out", env=daemon.env)
    assert daemon.calls() == {"inner": 1, "outer": 1, "main": 1}


def test_a_plugin_works_in_a_host_that_is_not_instrumented(daemon, build):
    host = build("host", "host.c", mode=None, compiler=GCC, stock=True)
    run(host, build.plugin(compiler=GCC), 3, env=daemon.env)
    assert daemon.calls()["plugin_work"] == 3


def test_a_stock_library_neither_doubles_nor_erases_an_attached_programs_counts(
    daemon, start, build
):
    plugin = build.plugin(compiler=GCC, stock=True)
    program = build.driver("-Wl,--no-as-needed", plugin, compiler=GCC)
    run(program, "work 1000")
    files_beside(plugin)
    server = start(program, env=daemon.env).do(f"load 0 {plugin}", "work 2", "call 0 5", "dump")
    server.do("reset", "children 1 work 1", "call 0 1").finish()
    assert daemon.calls()["handler"] == 3
    assert calls_in_files(plugin.parent)["plugin_work"] == 6


@pytest.mark.parametrize(("host", "guest"), [(GCC, CLANG), (CLANG, GCC)])
def test_one_process_holds_gcc_and_llvm_modules(daemon, start, build, host, guest):
    server = start(build.driver(compiler=host), env=daemon.env)
    server.do(f"load 0 {build.plugin(compiler=guest)}", "work 2", "children 2 call 0 3").kill()
    files, _ = export_lcov("--strict", env=daemon.env)
    assert (files["driver.c"]["FNDA"]["handler"], files["plugin.c"]["FNDA"]["plugin_work"]) == (
        2,
        6,
    )

    ours, said = export_gcda("--strict", env=daemon.env)
    assert [name.rpartition("-")[2] for name in ours] == [
        "driver.gcda" if host == GCC else "plugin.gcda"
    ]
    assert "--format profdata" in said
    calls = stock_calls(export_profdata("out", "--strict", env=daemon.env))
    assert calls.get("handler", 0) + calls.get("plugin_work", 0) == (6 if host == GCC else 2)


def test_one_binary_holds_gcc_and_llvm_objects(daemon, build):
    library = build("library.o", "sample_library.c", "-c", compiler=GCC)
    run(build("sample", "sample.c", library, "-lgcov"), 9, env=daemon.env)
    files, _ = export_lcov("--strict", env=daemon.env)
    assert files["sample_library.c"]["FNDA"]["collatz_steps"] == 9
    assert files["sample.c"]["FNDA"]["replaceable"] == 9
    assert os.listdir() == ["daemon"]


def test_an_allocator_is_profiled_under_its_own_lock_with_no_memory_taken(daemon, build, gcc):
    program = build("allocator", "allocator.c", "-O2", "-lpthread", mode="--pgo", compiler=gcc.cc)
    fatal = call_numbers("mmap", "brk", "mremap", "futex")
    small, large = map(
        int, run(program, fatal, env=daemon.env, status=-signal.SIGKILL).stdout.split()
    )
    assert small > 900
    assert daemon.targets("allocate") == [("take_small", small), ("take_large", large)]


def test_a_region_holds_none_of_the_data_beside_the_counters(daemon, start):
    Path("secret.c").write_text(
        "#include <string.h>\n#include <unistd.h>\nchar before[9], after[9];\n"
        'int main(void) { strcpy(before, "PASSWORD"); strcpy(after, "PASSWORD");\n'
        '    char byte; return write(1, "0\\n", 2) + read(0, &byte, 1); }'
    )
    shmprof("cc", "--pgo", GCC, "secret.c", "-o", "secret")
    start("./secret", env=daemon.env).answer()
    daemon.wait_for_folds(left=1)
    (region,) = daemon.held_regions()
    assert b"PASSWORD" not in region.read_bytes()
