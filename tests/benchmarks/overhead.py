"""What an attached program pays: while it counts, and when it forks."""

from tests.benchmarks.measure import alternate, ratio_row, seconds
from tests.benchmarks.programs import HERE, large_program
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
    with Daemon(directory / "daemon") as daemon:

        def mean(program, ending, env):
            env = env | {"LLVM_PROFILE_FILE": directory / "%m.profraw"}
            return int(run(program, "fork", 500, ending, env=env).stdout) / 1e6

        for ending in ("exit", "_exit"):
            attached, plain, unattached = alternate(
                21,
                lambda ending=ending: mean(ours, ending, daemon.env),
                lambda ending=ending: mean(stock, ending, {}),
                lambda ending=ending: mean(ours, ending, {}),
            )
            yield ratio_row(
                f"fork, {ending} and wait, 1 MB of counters", attached, "stock", plain, 2
            )
        yield ratio_row("The same, linked but not attached", unattached, "stock", plain)
        snapshot = daemon.snapshot()
        assert (snapshot.series[0].runs, snapshot.losses) == (2 * 21 * 501, ()), snapshot.losses
