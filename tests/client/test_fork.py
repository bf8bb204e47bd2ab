"""fork, exec and their relatives."""

import os
from pathlib import Path

import pytest

from tests.support.commands import NOBODY, PROGRAMS, run, shmprof
from tests.support.compilers import LLVM_COV
from tests.support.processes import loss_kinds
from tests.support.stock import export_lcov, export_profdata, read_lcov

FORKS = (PROGRAMS / "forks.c").read_text().splitlines()


def named_lines(counts):
    """The counts of the lines of forks.c that end in a comment, by that comment."""
    return {
        text.rpartition("/* ")[2].removesuffix(" */"): counts[number]
        for number, text in enumerate(FORKS, 1)
        if text.endswith("*/") and number in counts
    }


def lines_that_ran(file):
    assert max(file["DA"].values()) < 1000
    return {name for name, count in named_lines(file["DA"]).items() if count}


def test_a_child_has_its_own_region_and_pid(start_daemon, start, backing):
    daemon = start_daemon(backing=backing)
    server = start(env=daemon.env).do("work 3")
    child = server("fork")
    server.do("work 5")
    assert [process.pid for process in daemon.ps().processes] == [server.pid, child]
    assert [daemon.calls(pid=pid)["handler"] for pid in (server.pid, child)] == [3, 5]


def test_both_arms_of_a_fork_and_the_program_that_it_execs_are_reported(daemon, build, version):
    compiler = f"clang-{version}"
    run(
        build("forks", "forks.c", compiler=compiler),
        "exec",
        build.sample(compiler=compiler),
        env=daemon.env,
    )
    files, said = export_lcov(env=daemon.env)
    assert lines_that_ran(files["forks.c"]) - {"exec failed"} == {"child arm", "parent arm", "end"}
    assert files["sample_library.c"]["FNDA"]["collatz_steps"] == 5
    assert "estimates" in said
    assert "run_program" in said


def test_the_lines_after_a_double_fork_show_as_run(daemon, build, version):
    run(build("forks", "forks.c", compiler=f"clang-{version}"), "daemonise", env=daemon.env)
    files, said = export_lcov(env=daemon.env)
    expected = {"first parent", "first child", "second parent", "second child", "end"}
    assert lines_that_ran(files["forks.c"]) == expected
    assert files["forks.c"]["FNDA"]["step"] == 2
    assert "daemonise" in said
    assert "below zero" not in said


@pytest.mark.parametrize("with_map", [True, False])
def test_profdata_is_repaired_by_the_map_or_the_binary_and_warns_without_both(
    daemon, build, here, with_map
):
    program, built = here / "forks", build("forks", "forks.c", with_map=with_map)
    os.link(built, program)
    run(program, "tests", env=daemon.env)

    def stock_lines():
        output = run(LLVM_COV, "export", "-format=lcov", "-instr-profile=out", built)
        return next(iter(read_lcov(output.stdout).values()))

    export_profdata("out", env=daemon.env)
    assert lines_that_ran(stock_lines()) == {"test", "waited", "end"}
    program.unlink()
    said = shmprof("export", "--format", "profdata", "-o", "out", env=daemon.env).stderr
    is_repaired = lines_that_ran(stock_lines()) == {"test", "waited", "end"}
    assert (is_repaired, "cannot be repaired" in said) == (with_map, not with_map)
    # The repair counts the call again for each of the ten children.
    assert stock_lines()["FNDA"]["run_tests"] == (11 if with_map else 1)


def test_the_set_up_before_ten_children_counts_once(daemon, start):
    start(env=daemon.env).do("setup", "children 10 work 1")
    calls = daemon.calls()
    assert (calls["setup"], calls["handler"], daemon.snapshot().series[0].runs) == (1, 10, 11)


def test_workers_that_drop_privileges_count_exactly(root, daemon, start):
    start(env=daemon.env).do(f"children 2 setuid {NOBODY},work 100000")
    files, said = export_lcov("--strict", env=daemon.env)
    assert files["driver.c"]["FNDA"]["handler"] == 200_000
    assert max(files["driver.c"]["DA"].values()) < 2**32
    assert "below zero" not in said


@pytest.mark.parametrize("closing", ["close_all", "reuse_all"])
def test_workers_with_no_environment_and_no_descriptors_are_counted(daemon, start, closing):
    server = start(env=daemon.env).do("clearenv", closing)
    child = server("fork")
    server.do(closing, "work 1", "children 3 work 100000")
    assert daemon.calls()["handler"] == 300_001
    assert daemon.calls(pid=child)["handler"] == 1
    assert daemon.snapshot().losses == ()


def test_children_that_cannot_reach_the_daemon_count_exactly_in_spare_room(
    root, start_daemon, start, backing
):
    daemon = start_daemon(backing=backing)
    os.mkdir("empty")
    server = start(env=daemon.env).do("setup", "close_all", "chroot empty", f"setuid {NOBODY}")
    server.do("children 4 work 2000000")
    assert (daemon.calls()["handler"], daemon.calls()["setup"]) == (8_000_000, 1)
    assert daemon.snapshot().losses == ()


def test_children_that_have_to_share_counters_are_a_named_loss(start_daemon, start):
    daemon = start_daemon(backing="file")
    server = start(env=daemon.env).do("limit_files 3", "serially 500 work 1")
    assert (daemon.calls()["handler"], daemon.snapshot().losses) == (500, ())
    # None is reaped before all have started, so each needs room of its own.
    server.do("children 200 pid")
    assert loss_kinds(daemon.snapshot()) == ["shared"]


def test_a_daemonised_grandchild_is_counted_after_its_ancestors_are_folded(daemon, start):
    server = start(env=daemon.env).do("work 1")
    server("daemonise")
    grandchild = server("daemonise")
    server.do("close_all")
    daemon.wait_for_folds(left=1)
    server.do("work 2")
    assert [process.pid for process in daemon.ps().processes] == [grandchild]
    assert (daemon.calls()["handler"], daemon.snapshot().losses) == (3, ())


@pytest.mark.parametrize("how", ["spawn", "vfork"])
def test_a_spawned_program_attaches_as_itself(daemon, start, build, how):
    start(env=daemon.env).do("work 2", f"{how} {build.sample()} 5 >&2", "work 1")
    assert daemon.calls(name="driver")["handler"] == 3
    assert daemon.calls(name="sample")["collatz_steps"] == 5


def test_exec_keeps_the_old_images_counts_and_frees_its_region(daemon, start, build):
    server = start(env=daemon.env).do("work 2")
    server.tell("exec", build("other", "driver.c"))
    server.do("work 5")
    assert [daemon.calls(name=name)["handler"] for name in ("driver", "other")] == [2, 5]
    assert [(p.pid, p.source.name) for p in daemon.ps().processes] == [(server.pid, "other")]


@pytest.mark.parametrize("parent_attaches", ["never", "before the children", "after the children"])
def test_work_before_a_fork_counts_once_when_the_family_attaches_late(
    daemon, start, parent_attaches
):
    server = start().do("setup", "work 2", "children 1 pid")
    attach = f"attach {daemon.socket}"
    if parent_attaches == "before the children":
        server.do(attach)
    server.do(f"children 3 {attach},work 10", "work 5", f"children 3 {attach},work 10")
    if parent_attaches == "after the children":
        server.do(attach)
    calls = daemon.calls()
    assert (calls["setup"], calls["handler"], calls["main"]) == (1, 67, 1)
    assert daemon.snapshot().losses == ()


def test_a_late_attach_after_daemonising_keeps_the_ancestors_work(daemon, start):
    server = start().do("setup")
    server("daemonise")
    server.do("work 2")
    server("daemonise")
    server.do(f"attach {daemon.socket}")
    assert (daemon.calls()["setup"], daemon.calls()["handler"]) == (1, 2)


def test_a_late_attach_in_a_branching_family_says_that_it_estimates(daemon, start):
    attach = f"attach {daemon.socket}"
    server = start()
    for _ in range(2):
        server("fork")
        server.do("work 1", f"children 1 {attach}")
        server("_exit 0")
    assert loss_kinds(daemon.snapshot()) == ["branched"]


def test_a_child_does_not_keep_its_parents_descriptors(daemon, start):
    server = start(env=daemon.env)
    child = server("fork")
    links = [os.readlink(fd) for fd in Path(f"/proc/{child}/fd").iterdir()]
    assert sum("shmprof-region" in link for link in links) == 1
