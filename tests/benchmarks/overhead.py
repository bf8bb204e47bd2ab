"""What an attached program pays: while it counts, and when it forks."""

from tests.benchmarks.measure import alternate, ratio_row, seconds
from tests.benchmarks.programs import HERE, KINDS, large_objects, large_program
from tests.support.commands import SHMPROF, run
from tests.support.compilers import CLANG, STOCK_FLAGS
from tests.support.debian import build_lua
from tests.support.processes import Daemon


def lua(directory):
    ours = build_lua(directory, "lua-ours", SHMPROF, "cc", "--coverage", CLANG)
    stock = build_lua(directory, "lua-stock", CLANG, *STOCK_FLAGS["--coverage"])
    script = HERE / "workload.lua"
    with Daemon(directory / "daemon") as daemon:
        attached, plain = alternate(
            41,
            lambda: seconds(lambda: run(ours, script, env=daemon.env)),
            lambda: seconds(lambda: run(stock, script, cwd=directory)),
        )
        assert daemon.calls()["main"] == 41
    yield ratio_row("Lua, attached", attached, "stock instrumented", plain, 1.02)


def fork(directory):
    """13,000 functions have 1 MB of counters, and none of them is zero."""
    ours, stock = large_program(directory, "worker.c", 13_000)
    objects, least = large_objects(directory, "worker.c", 13_000, "counters"), directory / "least"
    run(CLANG, "-O3", "-c", HERE / "fork_floor.c", "-o", directory / "floor.o")
    run(*KINDS["counters"], *objects, directory / "floor.o", "-o", least)
    with Daemon(directory / "daemon") as daemon:

        def mean(program, ending, env):
            env = env | {"LLVM_PROFILE_FILE": directory / "%m.profraw"}
            return int(run(program, "fork", 500, ending, env=env).stdout) / 1e6

        attached, plain = alternate(
            21, lambda: mean(ours, "exit", daemon.env), lambda: mean(stock, "exit", {})
        )
        yield ratio_row("fork, exit and wait, 1 MB of counters", attached, "stock", plain, 2)
        attached, plain, unattached, mapping, reading = alternate(
            21,
            lambda: mean(ours, "_exit", daemon.env),
            lambda: mean(stock, "_exit", {}),
            lambda: mean(ours, "_exit", {}),
            lambda: mean(least, "_exit", {"FLOOR": "attached"}),
            lambda: mean(least, "_exit", {"FLOOR": "unattached"}),
        )
        yield ratio_row("The same with _exit", attached, "stock", plain, 1.5, mapping)
        yield ratio_row("The same, not attached", unattached, "stock", plain, 1.1, reading)
        snapshot = daemon.snapshot()
        assert (snapshot.series[0].runs, snapshot.losses) == (2 * 21 * 501, ()), snapshot.losses
