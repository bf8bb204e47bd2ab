"""Ten times the processes, counters or builds, and what shmprof adds to a program."""

import re
import shutil
from pathlib import Path

from tests.benchmarks.daemon import own_memory
from tests.benchmarks.export import holding
from tests.benchmarks.measure import Row, alternate, ratio_row, timed
from tests.benchmarks.programs import large_program
from tests.support.commands import SHMPROF, run
from tests.support.compilers import CLANG, GCC_MODES, STOCK_FLAGS
from tests.support.debian import build_lua
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import Daemon, Driver


def _peak(*command, env):
    script = (
        "import os, subprocess, sys; print(os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2][2])"
    )
    return 1024 * int(run("python", "-c", script, *command, env=env).stdout)


def _compare(directory, what, usual, large):
    """Memory is the export's peak and the daemon's own."""
    command = [SHMPROF, "export", "--format", "profdata", "-o", directory / "out"]
    times = alternate(9, *(timed(*command, env=one.env) for one in (large, usual)))
    yield ratio_row(f"Export, {what}", times[0], "for a tenth", times[1], 10)
    more, less = (_peak(*command, env=one.env) + own_memory(one) for one in (large, usual))
    sizes = (f"{more / 1e6:.0f} MB", f"{less / 1e6:.0f} MB for a tenth")
    yield Row("Its memory", *sizes, f"{more / less:.2f} times", "at most 10", more <= 10 * less)


def _builds(directory, program, daemon, count):
    """The same code under other build ids."""
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1])
    for number in range(count):
        copy = Path(shutil.copy(program, directory / "copy"))
        copy.write_bytes(copy.read_bytes().replace(build_id, number.to_bytes(len(build_id))))
        run(copy, "hold", number, env=daemon.env)
    daemon.wait_for_folds()
    assert len(daemon.snapshot().manifests) == count


def tenfold(directory):
    small, large = (large_program(directory, "worker.c", size)[0] for size in (10_000, 100_000))
    cases = {"1,000 processes": (small, 1000), "100 processes of 1M counters": (large, 100)}
    with Daemon(directory / "usual") as usual, holding(usual, small, 100):
        for what, (program, count) in cases.items():
            with Daemon(directory / str(count)) as daemon, holding(daemon, program, count):
                yield from _compare(directory, what, usual, daemon)
    with Daemon(directory / "few") as few, Daemon(directory / "many") as many:
        _builds(directory, small, few, 10)
        _builds(directory, small, many, 100)
        yield from _compare(directory, "100 builds", few, many)


def _memory_of(lua, env, directory):
    process = Driver(lua, "-e", "print(0) io.flush() io.read()", env=env, cwd=directory)
    try:
        process.answer()
        status = Path(f"/proc/{process.pid}/status").read_text()
        return sum(1024 * int(size) for size in re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))
    finally:
        process.kill()


def footprint(directory):
    for compiler, flags in ((CLANG, STOCK_FLAGS), (Gcc(MAIN_GCC).cc, GCC_MODES)):
        ours = build_lua(directory, f"ours-{compiler}", SHMPROF, "cc", "--coverage", compiler)
        stock = build_lua(directory, f"stock-{compiler}", compiler, *flags["--coverage"])
        run("strip", ours, stock)
        with Daemon(directory / compiler) as daemon:
            memory = [_memory_of(ours, daemon.env, directory), _memory_of(stock, {}, directory)]
        sizes = {
            "size, stripped": [one.stat().st_size for one in (ours, stock)],
            "own memory": memory,
        }
        for what, (more, less) in sizes.items():
            figures = (
                f"{more / 1e3:.0f} kB",
                f"{less / 1e3:.0f} kB stock",
                f"{(more - less) / 1e3:+.0f} kB",
            )
            yield Row(f"Lua's {what}, {compiler}", *figures)
