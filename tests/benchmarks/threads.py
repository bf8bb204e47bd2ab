"""What --threads costs: while threads count, in a link, in memory and in a snapshot."""

import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor

from shmprof.control import Collector
from tests.benchmarks.measure import Row, alternate, ratio_row, seconds, speed_row, timed
from tests.benchmarks.programs import HERE, KINDS, large_objects
from tests.support.commands import PROGRAMS, SHMPROF, run, shmprof
from tests.support.compilers import CLANG, GCC_MODES, STOCK_FLAGS
from tests.support.debian import lua_sources
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.lanes import allocated_in_regions
from tests.support.processes import Daemon, Driver

COMPILERS = {
    "clang": (CLANG, STOCK_FLAGS["--coverage"]),
    "GCC": (Gcc(MAIN_GCC).cc, GCC_MODES["--coverage"]),
}
ROUNDS, SLOW_ROUNDS, FUNCTIONS = 21, 11, 100_000


def _luas(directory, name, *compiler):
    """The program, and the objects that it was linked from."""
    flags, files = lua_sources(directory)
    sources = [HERE / "luas.c", *(path for path in files if path.name != "lua.c")]
    (place := directory / name).mkdir()
    run(*compiler, *flags, f"-I{files[0].parent}", "-c", *sources, cwd=place)
    objects = sorted(place.glob("*.o"))
    run(*compiler, *objects, "-lm", "-o", place / "luas")
    return place / "luas", objects


def _link_row(work, compiler, objects, output):
    def link(*options):
        return timed(SHMPROF, "cc", *options, *compiler, *objects, "-lm", "-o", output)

    with_lanes, without = alternate(7, link("--threads"), link())
    row = ratio_row(work, with_lanes, "without --threads", without)
    is_met = sorted(with_lanes)[3] <= 2.5 * sorted(without)[3] + 0.3
    return row._replace(target="at most 2.5, plus 0.3 s", met=is_met)


def _lua_rows(directory, name, cc, flags):
    ours = [SHMPROF, "cc", "--coverage", "--threads", cc]
    builds = {"lanes": ours, "bare": [cc], "stock": [cc, *flags]}
    with ThreadPoolExecutor(2) as pool:
        made = list(pool.map(lambda kind: _luas(directory, name + kind, *builds[kind]), builds))
    with Daemon(directory / f"daemon-{name}") as daemon:

        def runs(threads):
            arguments, options = (
                (threads, HERE / "workload.lua"),
                {"env": daemon.env, "cwd": directory},
            )
            return [timed(program, *arguments, **options) for program, _ in made]

        lanes, bare, stock = alternate(SLOW_ROUNDS, *runs(2))
        yield ratio_row(f"Two Luas from {name}", lanes, "uninstrumented", bare, 1.25)
        yield speed_row("The same", lanes, "stock counters", stock, 3)
        lanes, stock = alternate(ROUNDS, *runs(1)[::2])
        yield ratio_row(f"One Lua from {name}", lanes, "stock counters", stock, 1.05)
        assert daemon.calls()["run_script"] == 2 * SLOW_ROUNDS + ROUNDS
    yield _link_row(f"Linking it with {name}", [cc, *flags], made[0][1], directory / "linked")


def lua_threads(directory):
    lua_sources(directory)
    for name, (cc, flags) in COMPILERS.items():
        yield from _lua_rows(directory, name, cc, flags)


def rust_threads(directory):
    (directory / "src").mkdir()
    shutil.copy(PROGRAMS / "threaded.rs", directory / "src/main.rs")
    (directory / "Cargo.toml").write_text('[package]\nname = "threaded"\nedition = "2021"\n')
    build = ["build", "--release", "--target-dir"]
    shmprof("cargo", "--coverage", "--threads", *build, "lanes", cwd=directory)
    run("cargo", *build, "stock", cwd=directory, env={"RUSTFLAGS": "-Cinstrument-coverage"})
    run("cargo", *build, "bare", cwd=directory)
    with Daemon(directory / "daemon") as daemon:
        for threads in (2, 1):
            env = daemon.env | {"THREADS": threads, "ROUNDS": 100_000}
            programs = (
                directory / kind / "release/threaded" for kind in ("lanes", "stock", "bare")
            )
            lanes, stock, bare = alternate(
                ROUNDS, *(timed(program, env=env, cwd=directory) for program in programs)
            )
            yield speed_row(f"Rust, {threads} at once", lanes, "stock coverage", stock, 1.5)
            yield ratio_row("The same", lanes, "uninstrumented", bare)


@contextlib.contextmanager
def _holding(daemon, program, processes, threads):
    with contextlib.ExitStack() as stack:
        for _ in range(processes):
            process = Driver(program, threads, env=daemon.env)
            stack.callback(process.kill)
            process.answer()
        yield
    daemon.wait_for_folds()
    daemon.forget()


def _snapshot_row(directory, daemon, processes):
    """The peer reads as many bytes as the threads have touched."""
    reader = Driver(directory / "read-pass", 1, allocated_in_regions(daemon) // 8)
    try:
        with Collector.connect(daemon.socket) as collector:
            collector.snapshot()
            snapshots, passes = alternate(
                ROUNDS, lambda: seconds(collector.snapshot), lambda: reader("go") / 1e6
            )
    finally:
        reader.kill()
    work = f"Snapshot of {processes} with 8 threads and 1M counters"
    return ratio_row(work, snapshots, "one read pass in C", passes, 1.5, passes)


def large_lanes(directory):
    objects, program = large_objects(directory, "crowd.c", FUNCTIONS, "atomic"), directory / "crowd"
    for linker in ("bfd", "lld"):
        compiler = [*KINDS["atomic"], f"-fuse-ld={linker}"]
        yield _link_row(f"Linking 1M counters with {linker}", compiler, objects, program)
    shmprof("cc", "--threads", *KINDS["atomic"], *objects, "-o", program)
    run(CLANG, "-O3", "-march=native", HERE / "read_pass.c", "-o", directory / "read-pass")
    with Daemon(directory / "daemon") as daemon:
        for threads in (1, 8, 100):
            with _holding(daemon, program, 1, threads):
                snapshot, calls = daemon.snapshot(), daemon.calls()
                assert (snapshot.losses, calls["function_99_999"]) == ((), threads)
                assert sum(count == threads for count in calls.values()) >= FUNCTIONS
                used = allocated_in_regions(daemon)
                touched = threads * 8 * snapshot.series[0].layout.words
            yield Row(
                f"Shared memory with {threads} such threads",
                f"{used / 1e6:.1f} MB",
                f"{touched / 1e6:.1f} MB touched",
                f"{used / touched:.3f} times",
                "at most 1.05",
                used <= 1.05 * touched,
            )
        for processes in (1, 12):
            with _holding(daemon, program, processes, 8):
                yield _snapshot_row(directory, daemon, processes)
