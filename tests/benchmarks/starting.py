"""What is paid each time something starts: an attach, a short run, a compile, a command."""

import contextlib
import functools
import shutil
import statistics
import sys
import time
from types import SimpleNamespace

from tests.benchmarks.daemon import attach_times
from tests.benchmarks.measure import alternate, ratio_row, seconds, timed, timed_imports
from tests.benchmarks.programs import HERE, large_program
from tests.support.commands import SHMPROF, run
from tests.support.compilers import CLANG, LLVM_PROFDATA, STOCK_FLAGS
from tests.support.debian import build_lua
from tests.support.processes import Daemon, Driver
from tests.support.stock import stock_calls


@contextlib.contextmanager
def bare_server(directory):
    bare = SimpleNamespace(socket=directory / "bare", directory=directory)
    server = Driver(sys.executable, HERE / "bare_server.py", bare.socket)
    try:
        server.answer()
        yield bare
    finally:
        server.kill()


def attach(directory):
    program, _ = large_program(directory, "worker.c", 1000)
    run(CLANG, "-O2", HERE / "round_trip.c", "-o", directory / "round-trip")
    with bare_server(directory) as bare, Daemon(directory / "daemon") as daemon:

        def median(times_of, client, peer):
            times = times_of(client, peer, 200)
            daemon.wait_for_folds()
            return statistics.median(times)

        for work, times_of, rounds, most in (
            ("Attach of a known build", times_in_new_processes, 11, 4),
            ("The same, in a forked worker", attach_times, 11, 4),
            ("The same, after a pause", time_after_a_pause, 15, None),
        ):
            ours, floor = alternate(
                rounds,
                functools.partial(median, times_of, program, daemon),
                functools.partial(median, times_of, directory / "round-trip", bare),
            )
            yield ratio_row(work, ours, "a bare round trip", floor, most, floor)


def time_after_a_pause(program, peer, _):
    """By then the daemon has dropped the region that it made ahead."""
    time.sleep(1.6)
    return times_in_new_processes(program, peer, 1)


def times_in_new_processes(program, peer, count):
    loop = f"for n in $(seq {count}); do {program} attach 0 {peer.socket}; done"
    times = [float(line) / 1e6 for line in run("sh", "-c", loop).stdout.split()]
    assert len(times) == count
    return times


def short_luas(directory):
    ours = build_lua(directory, "lua-ours", SHMPROF, "cc", "--coverage", CLANG)
    stock = build_lua(directory, "lua-stock", CLANG, *STOCK_FLAGS["--coverage"])
    asks = ["-DAT_STARTUP", HERE / "round_trip.c"]
    asking = build_lua(directory, "lua-asking", CLANG, *STOCK_FLAGS["--coverage"], *asks)
    raw, out = directory / "raw", directory / "out.profdata"

    def thousand(lua, env):
        run("sh", "-c", f'for n in $(seq 1000); do {lua} -e "x = $n"; done', env=env)

    def checked(action):
        taken = seconds(action)
        assert stock_calls(out)["main"] == 1000
        return taken

    def with_files(pattern):
        shutil.rmtree(raw, ignore_errors=True)
        return checked(
            lambda: (
                thousand(stock, {"LLVM_PROFILE_FILE": raw / f"{pattern}.profraw"}),
                run(LLVM_PROFDATA, "merge", raw, "-o", out),
            )
        )

    with bare_server(directory) as bare, Daemon(directory / "daemon") as daemon:

        def least():
            """Each run makes a round trip and writes no profile, and then a Python starts."""
            thousand(asking, {"LLVM_PROFILE_FILE": "/proc/no-file", "SERVER": bare.socket})
            timed_imports("click, msgpack, numpy")()

        def attached():
            daemon.forget()
            export = [SHMPROF, "export", "--format", "profdata", "-o", out]
            return checked(lambda: (thousand(ours, daemon.env), run(*export, env=daemon.env)))

        times, *peers, floor = alternate(
            9,
            attached,
            lambda: with_files("%p"),
            lambda: with_files("%m"),
            lambda: seconds(least),
        )
    name, best = min(
        zip(("%p", "%m"), peers, strict=True), key=lambda one: statistics.median(one[1])
    )
    yield ratio_row(
        "1,000 short Luas to one .profdata", times, f"stock {name} and merge", best, 1.1, floor
    )


def commands(directory):
    """`true` stands in for the compiler, whose own time is not ours."""
    compiler = shutil.copy(shutil.which("true"), directory / "clang")
    with Daemon(directory / "daemon") as daemon:
        wrapper, listing, private, libraries, python = alternate(
            51,
            timed(SHMPROF, "cc", "--coverage", compiler, "-O2", "-c", "main.c"),
            timed(SHMPROF, "ps", env=daemon.env),
            timed(SHMPROF, "run", "-o", directory / "snapshot", "--", "true"),
            timed_imports("click, msgpack, numpy, sqlite3, uvloop"),
            timed(sys.executable, "-c", "pass"),
        )
    yield ratio_row(
        "shmprof cc passing a compile on", wrapper, "a bare Python start", python, 2, python
    )
    yield ratio_row("shmprof ps", listing, "the same", python, 5, python)
    yield ratio_row("shmprof run -- true", private, "the same", python, 8, libraries)
