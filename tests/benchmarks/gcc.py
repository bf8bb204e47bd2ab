"""What a program that GCC instrumented pays while it is attached."""

from tests.benchmarks.measure import alternate, ratio_row, timed
from tests.benchmarks.programs import HERE
from tests.support.commands import SHMPROF
from tests.support.compilers import GCC_MODES
from tests.support.debian import build_lua
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import Daemon

CASES = {"--coverage": ("Lua with GCC, attached", 1.02), "--pgo": ("With value profiles", 1.2)}


def lua_gcc(directory):
    cc, script = Gcc(MAIN_GCC).cc, HERE / "workload.lua"
    for mode, (work, most) in CASES.items():
        ours = build_lua(directory, f"ours{mode}", SHMPROF, "cc", mode, cc)
        stock = build_lua(directory, f"stock{mode}", cc, *GCC_MODES[mode])
        with Daemon(directory / f"daemon{mode}") as daemon:
            attached, plain = alternate(
                41, timed(ours, script, env=daemon.env), timed(stock, script)
            )
            assert daemon.calls()["main"] == 41
        yield ratio_row(work, attached, "stock instrumented", plain, most)
