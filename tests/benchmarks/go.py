"""What a Go program pays while it is attached."""

from tests.benchmarks.measure import alternate, ratio_row, timed
from tests.support.commands import PROGRAMS
from tests.support.go import Go
from tests.support.processes import Daemon

CASES = {"Go, small functions": "work 1000000\n", "Go, a loop without calls": "loop 100000000\n"}


def go_overhead(directory):
    ours, stock = Go().build_both(PROGRAMS / "go", directory)
    with Daemon(directory / "daemon") as daemon:
        for work, commands in CASES.items():
            attached, plain = alternate(
                41,
                timed(ours, input=commands, env=daemon.env),
                timed(stock, input=commands, env={"GOCOVERDIR": directory}),
            )
            yield ratio_row(work, attached, "-covermode=atomic", plain, 1.02)
        assert daemon.calls()["main"] == 41 * len(CASES)
