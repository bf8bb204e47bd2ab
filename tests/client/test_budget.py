"""The library keeps within the stack, address space and descriptors that its manual states."""

import bisect
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import ROOT, environment, run
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.pools import CHILDREN_BEFORE, pools_of

MANUAL = (ROOT / "docs/c-library.md").read_text()
STACK = int(re.search(r"\| Stack \| (\d+) KiB", MANUAL)[1]) * 1024
FIXED_KB = int(re.search(r"\| Address space \| (\d+) KiB", MANUAL)[1])
LIBRARY_KB = int(re.search(r"(\d+) KiB for each further library", MANUAL)[1])
PLENTY = 1 << 16
STEPS = ["attach", "detach", "describe", "count", "dlopen", "signal", "exit", "fork"]


def survives(*command, env):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return not subprocess.call(["prlimit", "--core=0", *map(str, command)], env=env, **quiet)


def least_stack(program, step, argument, env):
    sizes, env = range(64, PLENTY, 64), environment(**env)
    return sizes[
        bisect.bisect(
            sizes, False, key=lambda size: survives(program, step, size, argument, env=env)
        )
    ]


@pytest.mark.parametrize(
    ("compiler", "threads"),
    [
        (CLANG, False),
        pytest.param(Gcc(MAIN_GCC).cc, False, marks=pytest.mark.wide),
        pytest.param(CLANG, True, marks=pytest.mark.wide),
    ],
)
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.breadth
def test_each_step_keeps_within_the_budget(daemon, build, step, compiler, threads):
    """Logging takes the most stack, and a missing daemon or a failed announcement is logged."""
    ours, stock = (
        build("budget", "budget.c", "-Wl,-z,now", compiler=compiler, threads=threads, stock=stock)
        for stock in (False, True)
    )
    plugins = [build.plugin(compiler=compiler, threads=threads, stock=one) for one in (False, True)]
    argument, stock_argument = plugins if step == "dlopen" else [daemon.socket] * 2
    common = {"WITH_THREAD": "1"} if threads else {}
    env = common | {"SHMPROF_LOG": "log", "SHMPROF_EVENTS_V1": "events"}
    env |= {"SHMPROF_SIGNAL": "USR2"} if step == "signal" else {}
    stack = least_stack(stock, step, stock_argument, common) + STACK

    if step == "attach":
        run(ours, step, stack, "missing", env=env)
    else:
        run(ours, step, stack, argument, env=env | {"SHMPROF_SOCKET": "missing"})
        env |= daemon.env
    reports = run(ours, step, stack, argument, env=env).stdout.splitlines()
    assert (daemon.calls()["main"], daemon.snapshot().losses) == (1, ())

    expected = run(stock, step, stack, stock_argument, env=common).stdout.splitlines()
    assert len(reports) == len(expected) == {"fork": 2, "exit": 0}.get(step, 1)
    for own, theirs in zip(map(str.split, reports), map(str.split, expected), strict=True):
        assert int(own[1]) - int(theirs[1]) == (0 if step == "detach" else 2)
        # With lanes, each page of counters has a row in the image and a second mapping of it.
        rows = 2 * threads * (2 if step == "dlopen" else 1)
        assert (
            int(own[0]) - int(theirs[0]) <= FIXED_KB + LIBRARY_KB * (step == "dlopen") + rows * 645
        )


@pytest.mark.parametrize("way", ["a new pool", "a seat", "no daemon"])
@pytest.mark.breadth
def test_every_way_of_forking_keeps_within_the_budget(daemon, start, build, way):
    ours, stock = (build("budget", "budget.c", "-Wl,-z,now", stock=one) for one in (False, True))
    stack = least_stack(stock, "fork", "", {}) + STACK
    env = daemon.env | {"WITH_INPUT": "1", "SHMPROF_LOG": "log", "SHMPROF_EVENTS_V1": "events"}
    server = start(ours, "fork", stack, env=env).do(0)
    if way == "no daemon":
        daemon.stop()
    for children in {
        "a new pool": [CHILDREN_BEFORE - 1],
        "a seat": [CHILDREN_BEFORE - 1, 1, 2],
    }.get(way, []):
        server.do(children)
        daemon.ps()
    assert way != "a seat" or pools_of(daemon)[0].seats == 1
    output, _ = server.process.communicate()
    assert server.process.returncode == 0
    theirs = run(stock, "fork", stack).stdout.split()
    child, parent = map(str.split, output.splitlines())
    assert int(parent[1]) - int(theirs[1]) == (2 if way == "no daemon" else 3)
    assert int(child[1]) - int(theirs[1]) <= 2
    assert max(int(child[0]), int(parent[0])) - int(theirs[0]) <= FIXED_KB
    assert (way == "no daemon") == ("parent's region" in Path("log").read_text())


def test_an_allocation_that_fits_under_a_limit_still_fits_when_attached(daemon, build):
    Path("allocate.c").write_text("#include <stdlib.h>\nint main() { return !malloc(14 << 20); }")
    program = build("allocate", os.path.abspath("allocate.c"))
    run("sh", "-c", f"ulimit -v 20000; exec {program}", env=daemon.env)
    assert (daemon.calls(), daemon.snapshot().losses) == ({"main": 1}, ())


def test_a_thread_with_little_stack_left_can_fork(daemon, build):
    Path("small.c").write_text("""
        #include <pthread.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static int status = 1;
        static void *deep(void *unused) {
            volatile char used[10000];
            used[0] = 1;
            if (!fork())
                _exit(0);
            wait(&status);
            return unused;
        }
        int main() {
            pthread_attr_t small;
            pthread_t thread;
            pthread_attr_init(&small);
            pthread_attr_setstacksize(&small, 16384);
            return pthread_create(&thread, &small, deep, 0) || pthread_join(thread, 0) || status;
        }
    """)
    run(build("small", os.path.abspath("small.c"), "-Wl,-z,now"), env=daemon.env)
    assert (daemon.snapshot().series[0].runs, daemon.snapshot().losses) == (2, ())
