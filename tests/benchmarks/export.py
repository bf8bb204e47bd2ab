"""From running processes to one snapshot, and to the compiler's files."""

import contextlib
import shutil

from shmprof.control import Collector
from shmprof.formats.export import to_profdata
from shmprof.system.output import write_output
from tests.benchmarks.daemon import growth_row, own_memory
from tests.benchmarks.measure import alternate, ratio_row, seconds, speed_row, timed, timed_imports
from tests.benchmarks.programs import HERE, large_program
from tests.support.commands import SHMPROF, run
from tests.support.compilers import CLANG, LLVM_PROFDATA
from tests.support.gcc import MAIN_GCC, Gcc, take_gcda
from tests.support.processes import Daemon, Driver
from tests.support.stock import contents_of

PROCESSES, FUNCTIONS = 100, 100_000


@contextlib.contextmanager
def holding(daemon, program, count):
    """Each process has counts of its own."""
    with contextlib.ExitStack() as stack:
        for seed in range(1, count + 1):
            process = Driver(program, "hold", seed, env=daemon.env)
            stack.callback(process.kill)
            process.answer()
        yield


@contextlib.contextmanager
def read_pass(directory, daemon):
    """A function that times one over as many words as the daemon's regions have."""
    run(CLANG, "-O3", "-march=native", HERE / "read_pass.c", "-o", directory / "read-pass")
    reader = Driver(directory / "read-pass", PROCESSES, daemon.ps().processes[0].counters)
    try:
        yield lambda: reader("go") / 1e6
    finally:
        reader.kill()


def _to_profdata(directory, kind, work, least):
    ours, stock = large_program(directory, "worker.c", FUNCTIONS, kind)
    files = [directory / f"{seed}.profraw" for seed in range(1, PROCESSES + 1)]
    for seed, file in enumerate(files, 1):
        run(stock, "hold", seed, env={"LLVM_PROFILE_FILE": file})
    outputs = directory / "ours.profdata", directory / "stock.profdata"
    with (
        Daemon(directory / "daemon") as daemon,
        holding(daemon, ours, PROCESSES),
        read_pass(directory, daemon) as floor,
        Collector.connect(daemon.socket) as collector,
    ):

        def first_snapshot():
            with Collector.connect(daemon.socket) as another:
                return another.snapshot()

        collector.snapshot()  # the first reading of a region maps it
        if kind == "counters":
            later, first, passes = alternate(
                21, lambda: seconds(collector.snapshot), lambda: seconds(first_snapshot), floor
            )
            what = "Snapshot of 100 processes of 1M counters"
            yield ratio_row(what, later, "one read pass in C", passes, 2, passes)
            yield ratio_row("The first on a connection", first, "the same", passes, 2, passes)
        command = [SHMPROF, "export", "--format", "profdata", "--strict", "-o", outputs[0]]
        in_process, commands, merges, passes, least_command = alternate(
            11,
            lambda: seconds(lambda: write_output(outputs[0], to_profdata(first_snapshot())[0])),
            timed(*command, env=daemon.env),
            timed(LLVM_PROFDATA, "merge", "-j", 2, *files, "-o", outputs[1]),
            floor,
            timed_imports("click, msgpack, numpy", outputs[0]),
        )
    assert contents_of(outputs[0]) == contents_of(outputs[1])
    yield speed_row(
        f"{work}, from Python", in_process, "llvm-profdata merge -j 2", merges, least, passes
    )
    yield speed_row(f"{work}, by the command", commands, "the same", merges, least, least_command)


def merge(directory):
    return _to_profdata(directory, "counters", "To .profdata", 25)


def merge_values(directory):
    return _to_profdata(directory, "values", "With value profiles", 20)


def merge_gcc(directory):
    """gcov-tool merges two directories at a time."""
    ours, stock = large_program(directory, "worker.c", FUNCTIONS, "gcc")
    runs = [directory / "runs" / str(seed) for seed in range(1, PROCESSES + 1)]
    for place in runs:
        run(stock, "hold", place.name, env={"GCOV_PREFIX": place, "GCOV_PREFIX_STRIP": 99})
    total = directory / "total"

    def merge_all():
        shutil.rmtree(total, ignore_errors=True)
        for place in runs[1:]:
            so_far = runs[0] if place == runs[1] else total
            run(Gcc(MAIN_GCC).tool("gcov-tool"), "merge", so_far, place, "-o", total)

    with (
        Daemon(directory / "daemon") as daemon,
        holding(daemon, ours, PROCESSES),
        read_pass(directory, daemon) as floor,
    ):
        command = [SHMPROF, "export", "--format", "gcda", "--strict", "-o", directory / "exported"]
        exports, merges, passes = alternate(
            3, timed(*command, env=daemon.env), lambda: seconds(merge_all), floor
        )
    # gcov-tool keeps no true summary, and the worker's own counts depend on how it ends.
    ours, theirs = (take_gcda(place) for place in (directory / "exported", total))
    assert all(ours[name][32:] == theirs[name][32:] for name in ours if name.startswith("part"))
    yield speed_row("100 GCC processes to .gcda", exports, "gcov-tool merge", merges, 20, passes)


def short_runs(directory):
    program, _ = large_program(directory, "worker.c", 1000)
    with Daemon(directory / "many") as many, Daemon(directory / "few") as few:
        for daemon, runs in ((many, 5000), (few, 50)):
            run("sh", "-c", f"for n in $(seq {runs}); do {program} hold $n; done", env=daemon.env)
            daemon.wait_for_folds()
            assert daemon.calls()["main"] == runs
        command = [SHMPROF, "export", "--format", "profdata", "-o", directory / "out"]
        after_many, after_few = alternate(
            15, *(timed(*command, env=one.env) for one in (many, few))
        )
        memory = [own_memory(daemon) for daemon in (many, few)]
    yield ratio_row("Export after 5,000 runs", after_many, "after 50", after_few, 1.1)
    yield growth_row("The daemon's memory then", *memory, "after 50")
