"""Lua's interpreter as a real subject for PGO."""

import signal

from tests.support.commands import ROOT, run, shmprof
from tests.support.debian import lua_sources
from tests.support.processes import Driver
from tests.support.stock import export_profdata, stock_profile

WORKLOAD = ROOT / "tests" / "benchmarks" / "workload.lua"

# A stock run finds its input at an end. Ours is killed while it waits for some.
_TRAINING = ["-e", f"dofile([[{WORKLOAD}]]) io.read() os.exit(true)"]


class Lua:
    """
    One instrumented object, linked without shmprof as `stock` and with it as `ours`. A call is
    promoted only to a function that the compiler can see, so all of the source is in one file.
    With fixed seeds, every run does the same work.
    """

    def __init__(self, directory, version):
        self.directory, self.version, self.clang = directory, version, f"clang-{version}"
        flags, files = lua_sources(directory)
        lines = ["#define luai_makeseed(L) 0", "#define l_randomizePivot() 0"]
        lines += ["#define LUA_CORE", "#define LUA_LIB", "#define lvm_c"]
        lines += [f'#include "{path}"' for path in files]
        (directory / "all-of-lua.c").write_text("\n".join(lines) + "\n")
        self.source = [*flags, directory / "all-of-lua.c"]

        # Lua keeps its own name in a string, so both have the same length.
        self.stock, self.ours, code = (directory / name for name in ("lua-a", "lua-b", "lua.o"))
        run(self.clang, "-fprofile-generate", *self.source, "-c", "-o", code)
        run(self.clang, "-fprofile-generate", code, "-lm", "-o", self.stock)
        shmprof("cc", "--pgo", self.clang, code, "-lm", "-o", self.ours)

    def profile_of_a_clean_exit(self):
        tool = f"llvm-profdata-{self.version}"
        return stock_profile(self.stock, *_TRAINING, tool=tool, directory=self.directory)

    def profile_of_a_kill(self, daemon):
        lua = Driver(self.ours, *_TRAINING, env=daemon.env)
        try:
            lua.answer()
        finally:
            lua.kill()
        assert lua.process.returncode == -signal.SIGKILL
        return export_profdata(self.directory / "ours.profdata", "--strict", env=daemon.env)

    def build(self, name, *flags):
        run(self.clang, *flags, *self.source, "-lm", "-o", self.directory / name)
        return self.directory / name
