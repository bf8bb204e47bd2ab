"""Attaching to a daemon, at startup and later."""

import errno
import os
import re
import signal
import socket
from pathlib import Path

import pytest

from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG, call_numbers
from tests.support.processes import loss_kinds
from tests.support.stock import stock_calls


def test_counts_are_live_and_outlast_sigkill(start_daemon, start, build, backing, version):
    daemon = start_daemon(backing=backing)
    server = start(build.driver(compiler=f"clang-{version}"), env=daemon.env).do("work 7")
    assert daemon.calls()["handler"] == 7
    assert [(p.pid, p.backing) for p in daemon.ps().processes] == [(server.pid, backing)]
    server.kill()
    assert daemon.calls()["handler"] == 7
    daemon.wait_for_folds()
    assert daemon.calls()["handler"] == 7
    assert (daemon.ps().processes, daemon.ps().losses) == ([], [])


def test_counts_outlast_abort_and_underscore_exit(daemon, build, version):
    driver = build.driver(compiler=f"clang-{version}")
    run(driver, "work 3,abort", env=daemon.env | {"SHMPROF_NAME": "a"}, status=-signal.SIGABRT)
    run(driver, "work 5,_exit 0", env=daemon.env | {"SHMPROF_NAME": "b"})
    assert [daemon.calls(name=name)["handler"] for name in "ab"] == [3, 5]


def test_a_second_run_of_the_binary_leaves_the_first_untouched(daemon, start, build):
    server = start(env=daemon.env).do("work 7")
    before = daemon.calls(pid=server.pid)
    run(build.driver(), "pid", env=daemon.env)
    assert daemon.calls(pid=server.pid) == before
    assert (daemon.calls()["handler"], daemon.calls()["main"]) == (7, 2)


@pytest.mark.parametrize("pattern", ["out.profraw", "%m.profraw"])
@pytest.mark.parametrize("late", [False, True])
def test_the_runtimes_own_dump_and_reset_change_nothing(daemon, build, version, pattern, late):
    commands = "work 2,dump,work 1,write_file,dump,reset,work 2"
    env = {"LLVM_PROFILE_FILE": pattern} | ({} if late else daemon.env)
    commands = f"attach {daemon.socket},{commands}" if late else commands
    assert run(build.driver(compiler=f"clang-{version}"), commands, env=env).stderr == ""
    assert daemon.calls()["handler"] == 5
    assert not any(path.stat().st_size for path in Path().glob("*.profraw"))


def test_a_program_that_attaches_at_startup_creates_no_file(daemon, build):
    run(build.driver(), "work 1", env=daemon.env)
    assert os.listdir() == ["daemon"]


@pytest.mark.parametrize("threaded", [False, True])
def test_a_late_attach_keeps_the_counts_from_before(daemon, start, threaded):
    server = start().do(*["thread"] * threaded, "work 4")
    assert server("status") == -errno.ENOTCONN
    server.do(f"attach {daemon.socket}", "status", "work 3")
    assert daemon.calls()["handler"] == 7
    assert daemon.snapshot().losses == ()


def test_attaching_twice_to_one_daemon_is_one_run(daemon, start):
    start(env=daemon.env).do("work 2", "attach", f"attach {daemon.socket}", "work 1")
    assert (daemon.calls()["handler"], daemon.snapshot().series[0].runs) == (3, 1)


def test_the_default_socket_is_in_the_runtime_directory(start_daemon, start, here):
    (here / "shmprof").mkdir()
    daemon = start_daemon()
    os.symlink(daemon.socket, here / "shmprof/shmprof.sock")
    start().do("work 2", "attach")
    assert daemon.calls()["handler"] == 2


@pytest.mark.parametrize("late", [False, True])
def test_shared_libraries_are_covered(daemon, start, build, late):
    plugin = build.plugin()
    program = build.driver("-Wl,--no-as-needed", plugin)
    server = start(program, env={} if late else daemon.env)
    server.do(f"load 0 {plugin}", "call 0 4", f"attach {daemon.socket}", "call 0 1", "work 2")
    calls = daemon.calls()
    assert (calls["plugin_loaded"], calls["plugin_work"], calls["handler"]) == (1, 5, 2)
    assert [process.modules for process in daemon.ps().processes] == [2]


def test_a_process_describes_itself_by_environment_or_by_call(daemon, start):
    start(env=daemon.env | {"SHMPROF_NAME": "web", "SHMPROF_LABELS": "env=prod, zone=a"}).do(
        "work 1"
    )
    start().do("name job", "labels env=test", f"attach {daemon.socket}", "work 2")
    assert daemon.calls(name="web", labels={"zone": "a"})["handler"] == 1
    assert daemon.calls(labels={"env": "test"})["handler"] == 2


def test_a_new_description_applies_from_then_on(daemon, start):
    start(env=daemon.env).do("work 2", "name renamed", "work 5")
    assert [daemon.calls(name=name)["handler"] for name in ("driver", "renamed")] == [2, 5]
    assert sum(series.runs for series in daemon.snapshot().series) == 1


def test_a_bad_description_is_refused(start):
    server = start()
    assert server("labels novalue") == server("labels =x") == -errno.EINVAL
    assert server("name", "n" * 256) == -errno.ENAMETOOLONG


def test_errno_is_left_alone(start):
    assert start()("errno_kept /nonexistent") == 1


def stale_socket():
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as dead:
        dead.bind("stale")
    return "stale"


@pytest.mark.parametrize(
    ("make_env", "code", "words"),
    [
        (lambda _: {"SHMPROF_SOCKET": "missing"}, errno.ENOENT, "Start `shmprof daemon`"),
        (lambda _: {"SHMPROF_SOCKET": stale_socket()}, errno.ECONNREFUSED, "nobody listens"),
        (lambda _: {"SHMPROF_SOCKET": "s" * 200}, errno.ENAMETOOLONG, "107 bytes"),
        (lambda env: env | {"SHMPROF_LABELS": "oops"}, errno.EINVAL, "k=v"),
        (lambda _: {"SHMPROF_FD": "0"}, errno.ENOTSOCK, "not connected to a daemon"),
        (lambda _: {"SHMPROF_FD": "three"}, errno.EINVAL, "N:INODE"),
        (lambda _: {"SHMPROF_FD": "1:1"}, errno.EBADF, "not the one"),
    ],
)
@pytest.mark.breadth
def test_after_a_failed_attach_it_says_why_and_writes_its_stock_profile(
    daemon, start, make_env, code, words
):
    server = start(env=make_env(daemon.env) | {"SHMPROF_LOG": "log"}).do("work 3")
    assert server("status") == -code
    assert server.finish() == (0, "")
    (line,) = Path("log").read_text().splitlines()
    assert words in line
    assert stock_calls("default.profraw")["handler"] == 3


def test_an_unpadded_module_is_refused(daemon, start, build):
    libs = shmprof("flags", "libs").stdout.split()
    server = start(build("early", *libs, "driver.c", stock=True), env={"SHMPROF_LOG": "stderr"})
    assert server("attach", daemon.socket) == -errno.ENOEXEC
    assert "not padded to whole pages" in server.do("work 3").finish()[1]
    assert stock_calls("default.profraw")["handler"] == 3


@pytest.mark.parametrize("late", [False, True])
def test_continuous_mode_is_refused_and_goes_on_working(daemon, start, build, version, late):
    program = build.driver("-mllvm", "-runtime-counter-relocation", compiler=f"clang-{version}")
    env = {"LLVM_PROFILE_FILE": "%c.profraw", "SHMPROF_LOG": "log"}
    server = start(program, env=env | ({} if late else daemon.env)).do("work 3")
    assert server(f"attach {daemon.socket}" if late else "status") == -errno.ENOTSUP
    server.kill()
    assert "continuous mode" in Path("log").read_text()
    assert stock_calls(".profraw", tool=f"llvm-profdata-{version}")["handler"] == 3


def test_a_later_switch_to_continuous_mode_is_a_named_loss(daemon, start, build):
    program = build.driver("-mllvm", "-runtime-counter-relocation")
    start(program, env=daemon.env).do("set_filename %c.profraw")
    assert loss_kinds(daemon.snapshot()) == ["diverted"]


def test_a_file_that_the_runtime_merged_into_the_counters_is_named(daemon, build):
    env = {"LLVM_PROFILE_FILE": "%m.profraw"}
    run(build.driver(), "work 10", env=env)
    run(build.driver(), f"work 1,dump,attach {daemon.socket}", env=env)
    assert loss_kinds(daemon.snapshot()) == ["merged"]


def test_an_unknown_raw_version_is_refused_by_its_number(daemon, start, build):
    Path("version.c").write_text("unsigned long __llvm_profile_raw_version = 99;")
    server = start(build.driver(Path("version.c").resolve()), env={"SHMPROF_LOG": "stderr"})
    assert server("attach", daemon.socket) == -errno.EPROTONOSUPPORT
    assert "raw profile version 99" in server.finish()[1]


def test_gcov_style_counters_that_the_link_has_not_gathered_are_refused(daemon):
    Path("main.c").write_text("#include <shmprof.h>\nint main(void) { return -shmprof_status(); }")
    cflags, libs = (shmprof("flags", which).stdout.split() for which in ("cflags", "libs"))
    run(CLANG, "--coverage", *cflags, "main.c", *libs, "-o", "main")
    result = run("./main", env=daemon.env | {"SHMPROF_LOG": "stderr"}, status=errno.ENODATA)
    assert "link with `shmprof cc`" in result.stderr
    assert list(Path().glob("*.gcda"))


def test_without_vmsplice_a_threaded_attach_says_that_it_may_be_short(daemon, start):
    start().do("thread", "work 4", f"deny {call_numbers('vmsplice')}", f"attach {daemon.socket}")
    assert daemon.calls()["handler"] == 4
    assert loss_kinds(daemon.snapshot()) == ["copied"]


@pytest.mark.parametrize("language", [["-xc", "-std=c89"], ["-xc++"]], ids=["c89", "c++"])
def test_the_vendored_header_works_without_the_library(language):
    source = """
        #include "shmprof.h"
        int main(void) {
            int (*detach)(void) = shmprof_detach;
            return shmprof_attach(0) != -ENOSYS || detach() != -ENOSYS || shmprof_region_size();
        }"""
    include = PROGRAMS.parents[1] / "client/c/include"
    for compiler in ("gcc", CLANG):
        run(compiler, "-Wall", "-Wextra", "-Werror", f"-I{include}", *language, "-", input=source)
        run("./a.out")


@pytest.mark.parametrize("mode", ["--coverage", "--pgo"])
def test_an_unattached_program_writes_the_files_that_a_stock_one_does(build, version, mode):
    written = []
    for stock in (False, True):
        directory = Path(f"stock-{stock}")
        directory.mkdir()
        program = build.driver(mode=mode, stock=stock, compiler=f"clang-{version}")
        commands = "work 2,write_file,reset,children 1 exit 0,work 3,dump,work 4"
        errors = run(
            program, commands, cwd=directory, env={"LLVM_PROFILE_FILE": "a%m.profraw"}
        ).stderr
        counts = stock_calls(*directory.iterdir(), tool=f"llvm-profdata-{version}")
        written.append((errors, len(os.listdir(directory)), counts["handler"]))
    assert written[0] == written[1]


def test_a_description_that_failed_can_be_given_again(daemon, start):
    server = start(env=daemon.env | {"SHMPROF_TIMEOUT": "1"}).do("work 5")
    daemon.freeze()
    assert server("name later") == -errno.ETIMEDOUT
    daemon.thaw()
    server.do("name later", "work 7")
    assert [daemon.calls(name=name)["handler"] for name in ("driver", "later")] == [5, 7]


def test_a_program_that_is_started_through_the_loader_goes_by_its_own_name(daemon, build):
    loader = re.search(r"interpreter: (.*)\]", run("readelf", "-l", build.driver()).stdout)[1]
    run(loader, build.driver(), "work 2", env=daemon.env)
    (series,) = daemon.snapshot().series
    assert (series.source.name, series.paths) == ("driver", (os.fsencode(build.driver()),))
