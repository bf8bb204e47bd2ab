"""With --threads, counts equal the program's own tally, however its threads come and go."""

import signal
from pathlib import Path

import pytest

from shmprof.protocol.region import LANES
from tests.support.commands import run, shmprof
from tests.support.compilers import CLANG, MAIN_VERSION
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.lanes import allocated_in_regions, has_only_lanes
from tests.support.processes import calls_in, loss_kinds
from tests.support.stock import export_lcov, stock_calls

MILLION = 1_000_000
CLANGXX, GXX = f"clang++-{MAIN_VERSION}", Gcc(MAIN_GCC).tool("g++")


def toil_in(daemon):
    snapshot = daemon.snapshot()
    assert (snapshot.losses, [one for one in snapshot.series if one.racing_threads]) == ((), [])
    return calls_in(snapshot)["toil"]


@pytest.mark.breadth
def test_eight_threads_of_ten_million_calls_live_and_after_a_kill(
    start_daemon, start, build, compiler, backing
):
    daemon = start_daemon(backing=backing)
    server = start(build.crew(compiler=compiler), env=daemon.env).do(f"together 8 {10 * MILLION}")
    assert (toil_in(daemon), server("highest_lane")) == (80 * MILLION, 8)
    server.kill()
    daemon.wait_for_folds()
    assert (server.process.returncode, toil_in(daemon)) == (-signal.SIGKILL, 80 * MILLION)


def test_threads_that_come_and_go_reuse_their_lanes(daemon, start, build, compiler):
    server = start(build.crew(compiler=compiler), env=daemon.env)
    server.do("repeat 1250 together 8 100")
    assert (toil_in(daemon), server("highest_lane")) == (10_000 * 100, 8)


@pytest.mark.wide
def test_a_hundred_threads_in_a_million_counters_take_only_the_pages_they_touch(
    daemon, start, build
):
    server = start(build.crew(f"-DWIDE={MILLION}"))
    server.do("together 100 1000", "sweeping 2", "busy 1", f"attach {daemon.socket}")
    calls = server("stop")
    server.do("together 100 1000", "children 1 work 1")
    assert toil_in(daemon) == 200_000 + calls
    daemon.wait_for_folds(left=1)
    # The late attach and the fork fill four arrays of 8 MB. A hundred whole lanes would take 800.
    assert allocated_in_regions(daemon) < 40 * MILLION
    server.do("sweeping 100")
    (series,) = daemon.snapshot().series
    assert (series.segments["counters"] == 102).sum() == MILLION + 1  # and the function's own


def test_every_lane_can_be_in_use_and_one_more_thread_is_a_named_loss(daemon, start, build):
    server = start(build.crew(), env=daemon.env).do(f"together {LANES - 1} 1000")
    assert toil_in(daemon) == (LANES - 1) * 1000
    server.do("together 1000 1000")
    snapshot = daemon.snapshot()
    assert loss_kinds(snapshot) == loss_kinds(daemon.ps()) == ["crowded"]
    assert MILLION / 2 < calls_in(snapshot)["toil"] <= (LANES - 1 + 1000) * 1000
    shmprof("export", "--format", "lcov", "-o", "-", "--strict", env=daemon.env, status=1)


def test_crowding_before_the_attach_is_named_too(daemon, start, build):
    start(build.crew()).do("together 200 1", f"attach {daemon.socket}")
    assert loss_kinds(daemon.snapshot()) == ["crowded"]


@pytest.mark.parametrize(
    ("way", "cxx", "flags"),
    [
        ("std", CLANGXX, ""),
        ("c11", CLANGXX, ""),
        ("library", CLANGXX, ""),
        ("next", CLANGXX, ""),
        ("std", GXX, "-fopenmp"),
        ("openmp", GXX, "-fopenmp"),
        ("std", GXX, "-fopenmp -static"),
        ("c11", GXX, "-fopenmp -static"),
        ("openmp", GXX, "-fopenmp -static"),
    ],
)
@pytest.mark.breadth
def test_threads_from_every_source_have_lanes_of_their_own(daemon, build, way, cxx, flags):
    library = build("threads.so", "thread_library.c", "-shared", "-fPIC", mode=None, stock=True)
    words = flags.split() or [library]
    program = build("sources", "thread_sources.cpp", "-O1", *words, compiler=cxx, threads=True)
    bases = run(program, way, env=daemon.env).stdout.split()
    assert (len(set(bases)), toil_in(daemon), has_only_lanes(program)) == (4, 4 * MILLION, True)


def test_a_library_may_start_threads_in_its_constructor_and_its_fork_handler(daemon, start, build):
    flags = ["-shared", "-fPIC", "-DEAGER"]
    library = build("eager.so", "thread_library.c", *flags, mode=None, stock=True)
    start(build.crew(library), env=daemon.env).do("children 3 work 1")
    assert toil_in(daemon) == (2 + 3 * 4) * 100_000


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_a_thread_starts_and_ends_as_it_does_without_lanes(daemon, build, flags):
    expected = run(build("manners", "thread_manners.c", *flags, stock=True)).stdout
    ours = build("manners", "thread_manners.c", *flags, threads=True)
    assert (run(ours, env=daemon.env).stdout, toil_in(daemon)) == (expected, 50 * 100_000)


@pytest.mark.parametrize("attached", [True, False])
@pytest.mark.breadth
def test_a_fork_from_a_busy_parent_counts_everything_once(daemon, start, build, compiler, attached):
    server = start(build.crew(compiler=compiler), env=daemon.env if attached else {})
    attach = f"attach {daemon.socket}"
    server.do("busy 4", f"serially 10 {attach},together 6 10000,children 2 together 2 1000")
    calls = server("stop")
    server.do(attach)
    assert toil_in(daemon) == calls + 10 * (60_000 + 4000)


@pytest.mark.parametrize("scenario", ["daemonise", "tests"])
def test_functions_that_run_at_a_fork_are_repaired_as_without_lanes(start_daemon, build, scenario):
    def lines(threads):
        daemon = start_daemon(f"daemon-{threads}")
        run(build("forks", "forks.c", threads=threads), scenario, env=daemon.env)
        return export_lcov(env=daemon.env)[0]

    assert lines(threads=True) == lines(threads=False)


def test_a_late_attach_beside_busy_threads_in_many_lanes(start_daemon, start, build, compiler):
    first, second = start_daemon("first", backing="file"), start_daemon("second")
    server = start(build.crew(compiler=compiler)).do("together 40 1000", "busy 20")
    server.do(f"attach {first.socket}", f"attach {second.socket}", "detach")
    server.do(f"attach {first.socket}")
    calls = server("stop")
    server.do("together 60 1000")
    assert toil_in(first) + toil_in(second) == calls + 100_000


def test_values_are_exact(daemon, start, build, compiler):
    server = start(build.crew(compiler=compiler, mode="--pgo"))
    server.do("dispatching 4 200000", f"attach {daemon.socket}", "dispatching 4 300000")
    assert daemon.targets() == [("handler", 4 * MILLION), ("setup", 2 * MILLION)]


def test_a_program_that_is_not_attached_writes_all_its_lanes_once(start, build):
    server = start(build.crew(), env={"LLVM_PROFILE_FILE": "all.profraw"})
    server.do("together 3 7", "reset", "together 4 100000", "write_file")
    assert stock_calls("all.profraw")["toil"] == 400_000
    server.do("set_filename last.profraw", "busy 4", "write_file", "set_filename end.profraw")
    calls = server("stop")
    assert server.finish() == (0, "")
    assert stock_calls("end.profraw")["toil"] == 400_000 + calls


def test_a_gcc_program_that_is_not_attached_writes_all_its_lanes_once():
    gcc = Gcc(MAIN_GCC)
    gcc.compiler("--coverage", threads=True)("-DCREW", "-w", "driver.c", "-o", "crew")
    before_dump = "together 3 7,reset,together 4 100000,dump,reset"
    run("./crew", f"{before_dump},together 2 50,children 1 exit 0,together 5 10")
    assert gcc.report(*Path().glob("*.gcda"))["crew.h"]["FNDA"]["toil"] == 400_150


def test_a_window_has_what_the_threads_did_in_it(daemon, start, build):
    server = start(build.crew(), env=daemon.env).do("together 2 500")
    shmprof("window", "start", "now", env=daemon.env)
    server.do("together 5 100000")
    shmprof("window", "stop", "now", env=daemon.env)
    server.do("together 2 500")
    assert daemon.calls(window="now")["toil"] == 500_000


def test_a_new_image_starts_in_the_first_lane(daemon, start, build):
    server = start(build.crew(), env=daemon.env).do("together 4 1000")
    server.tell("exec", build.crew())
    server.do("together 2 1000")
    assert (toil_in(daemon), server("highest_lane")) == (6000, 2)


@pytest.mark.parametrize("backing", ["file", "memfd"])
def test_lanes_outlast_a_restart_of_the_daemon(start_daemon, start, build, backing):
    daemon = start_daemon(backing=backing)
    server = start(build.crew(compiler=CLANG), env=daemon.env).do("together 2 1000")
    daemon.kill()
    server.do("close_all" if backing == "file" else "work 1", "together 9 1000")
    assert toil_in(daemon.start()) == 11_000
