"""What value profiles cost while they are counted, and what a compiler makes of them."""

from tests.benchmarks.measure import alternate, ratio_row, timed
from tests.benchmarks.programs import HERE
from tests.support.commands import SHMPROF, run
from tests.support.compilers import CLANG, MAIN_VERSION, STOCK_FLAGS
from tests.support.lua import WORKLOAD, Lua
from tests.support.processes import Daemon, sites_in

# The arguments of sites.c, and the target. The last two do work that the stock runtime leaves out:
# keeping an error bound, and finding the target's module.
SITES = {
    "A call site with 1 target": (["calls", 1], 1.2),
    "With 8 targets in turn": (["calls", 8], 1.2),
    "A memcpy with 8 sizes in turn": (["sizes", 8], 1.2),
    "A call site with 64 targets in turn": (["calls", 64], None),
    "With 1 target in a library": (["library", 1], 1.3),
}


def lua_pgo(directory):
    lua = Lua(directory, MAIN_VERSION)
    with Daemon(directory / "daemon") as daemon:
        profiles = lua.profile_of_a_kill(daemon), lua.profile_of_a_clean_exit()
        attached, stock = alternate(
            41, timed(lua.ours, WORKLOAD, env=daemon.env), timed(lua.stock, WORKLOAD, cwd=directory)
        )
        assert daemon.snapshot().series[0].runs == 42
    yield ratio_row("Lua with value profiles, attached", attached, "stock instrumented", stock, 1.2)

    builds = [lua.build(f"fast-{one.stem}", f"-fprofile-use={one}") for one in profiles]
    builds.append(lua.build("plain"))
    killed, exited, plain = alternate(41, *(timed(one, WORKLOAD) for one in builds))
    yield ratio_row("Lua optimised from a killed run", killed, "from a stock exit", exited)
    yield ratio_row("The same", killed, "with no profile", plain)


def sites(directory):
    def build(name, *compiler):
        source, library = [*compiler, "-O2", HERE / "sites.c"], directory / f"{name}.so"
        run(*source, "-DLIBRARY", "-shared", "-fPIC", "-o", library)
        run(*source, library, "-o", directory / name)
        return directory / name

    ours = build("ours", SHMPROF, "cc", "--pgo", CLANG)
    stock = build("stock", CLANG, *STOCK_FLAGS["--pgo"])
    with Daemon(directory / "daemon") as daemon:
        for work, (arguments, most) in SITES.items():
            attached, plain = alternate(
                21, timed(ours, *arguments, env=daemon.env), timed(stock, *arguments, cwd=directory)
            )
            assert [site.total for site in sites_in(daemon.snapshot(), "main")] == [21 * 20_000_000]
            daemon.forget()
            yield ratio_row(work, attached, "stock instrumented", plain, most)
