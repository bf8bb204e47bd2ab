"""From running processes to one .profdata."""

import contextlib
import statistics

from tests.benchmarks.daemon import growth_row, own_memory
from tests.benchmarks.measure import Row, alternate, duration, ratio_row, seconds
from tests.benchmarks.programs import large_program
from tests.support.commands import run
from tests.support.compilers import LLVM_PROFDATA
from tests.support.processes import Daemon, Driver
from tests.support.stock import counters_in, export_profdata


def merge(directory):
    ours, stock = large_program(directory, "worker.c", 100_000)
    files = [directory / f"{seed}.profraw" for seed in range(1, 101)]
    with Daemon(directory / "daemon") as daemon, contextlib.ExitStack() as stack:
        for seed, file in enumerate(files, 1):
            run(stock, "hold", seed, env={"LLVM_PROFILE_FILE": file})
            process = Driver(ours, "hold", seed, env=daemon.env)
            stack.callback(process.kill)
            process.answer()
        outputs = directory / "ours.profdata", directory / "stock.profdata"
        exports, merges = alternate(
            9,
            lambda: seconds(lambda: export_profdata(outputs[0], "--strict", env=daemon.env)),
            lambda: seconds(lambda: run(LLVM_PROFDATA, "merge", "-j", 2, *files, "-o", outputs[1])),
        )
    assert counters_in(outputs[0]) == counters_in(outputs[1])
    export_time, merge_time = statistics.median(exports), statistics.median(merges)
    yield Row(
        "100 processes of 1M counters to .profdata",
        duration(export_time),
        f"{duration(merge_time)} llvm-profdata merge -j 2",
        f"{merge_time / export_time:.1f} times faster",
        "at least 10",
        merge_time / export_time >= 10,
    )


def short_runs(directory):
    program, _ = large_program(directory, "worker.c", 1000)
    with Daemon(directory / "many") as many, Daemon(directory / "few") as few:
        for daemon, runs in ((many, 5000), (few, 50)):
            run("sh", "-c", f"for n in $(seq {runs}); do {program} hold $n; done", env=daemon.env)
            daemon.wait_for_folds()
            assert daemon.calls()["main"] == runs
        after_many, after_few = alternate(
            15,
            lambda: seconds(lambda: export_profdata(directory / "out", env=many.env)),
            lambda: seconds(lambda: export_profdata(directory / "out", env=few.env)),
        )
        memory = [own_memory(daemon) for daemon in (many, few)]
    yield ratio_row("Export after 5,000 runs", after_many, "after 50", after_few, 1.1)
    yield growth_row("The daemon's memory then", *memory, "after 50")
