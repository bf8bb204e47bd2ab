"""A killed program's profile makes the compiler promote what a stock clean exit's does."""

import shutil
import signal

import pytest

from tests.support.commands import PROGRAMS, ROOT, run, shmprof
from tests.support.compilers import LLVM_PROFDATA, MAIN_VERSION
from tests.support.debian import lua_in_one_file
from tests.support.stock import export_profdata, promotions, promotions_in, run_stock


def stock_profile(*command, tool):
    _, profiles = run_stock(*command, directory=".")
    run(tool, "merge", *profiles, "-o", "stock.profdata")
    return "stock.profdata"


def test_virtual_calls_and_copies_in_cxx(daemon, build, version):
    clang = f"clang++-{version}"
    options = {"mode": "--pgo", "compiler": clang}
    stock = build("kinds", "kinds.cpp", "-O2", stock=True, **options)
    ours = build("kinds", "kinds.cpp", "-O2", **options)
    run(ours, env=daemon.env | {"KILLED": 1}, status=-signal.SIGKILL)

    source = ["-O2", "-Werror", *shmprof("flags", "cflags").stdout.split(), PROGRAMS / "kinds.cpp"]
    expected = promotions(clang, stock_profile(stock, tool=f"llvm-profdata-{version}"), *source)
    assert {what for _, what, _ in expected} >= {"_ZNK6Square4areaEl", "memcpy"}
    assert promotions(clang, export_profdata("ours", env=daemon.env), *source) == expected


@pytest.mark.wide
@pytest.mark.parametrize("version", [14, 19, MAIN_VERSION])
def test_lua(daemon, start, here, version):
    clang, source = f"clang-{version}", lua_in_one_file(here)
    run(clang, "-fprofile-generate", *source, "-c", "-o", "lua.o")
    run(clang, "-fprofile-generate", "lua.o", "-lm", "-o", "lua-a")
    shmprof("cc", "--pgo", clang, "lua.o", "-lm", "-o", "lua-b")
    # The stock one finds its input at an end. The other is killed while it waits for some.
    script = f"dofile('{ROOT}/tests/benchmarks/workload.lua') io.read() os.exit(true)"
    stock = stock_profile("./lua-a", "-e", script, tool=f"llvm-profdata-{version}")
    lua = start("./lua-b", "-e", script, env=daemon.env)
    lua.answer()
    lua.kill()
    assert lua.process.returncode == -signal.SIGKILL

    # Counts differ by the last few calls.
    expected, found = (
        [(place, what) for place, what, _ in promotions(clang, profile, *source)]
        for profile in (stock, export_profdata("ours", "--strict", env=daemon.env))
    )
    assert any(what.endswith("l_alloc") for _, what in expected)
    assert found == expected


def test_trait_objects_in_rust(daemon, start, here):
    """Only the instrumented build goes through shmprof, so its symbols must be plain cargo's."""
    crate = shutil.copytree(PROGRAMS / "traits", here / "traits")
    server = crate / "target/release/server"

    def build(*cargo, flags=""):
        env = {"RUSTFLAGS": flags, "CARGO_PROFILE_RELEASE_DEBUG": 1}
        return run(*cargo, "build", "--release", cwd=crate, env=env).stderr

    def promoted(profile):
        flags = f"-Cprofile-use={here / profile} -Cremark=pgo-icall-prom"
        return promotions_in(build("cargo", flags=flags))

    build("cargo", flags="-Cprofile-generate")
    expected = promoted(stock_profile(server, "exit", tool=LLVM_PROFDATA))
    assert {counts for _, _, counts in expected} >= {"69000 out of 100000", "30000 out of 31000"}

    build("shmprof", "cargo", "--pgo")
    process = start(server, env=daemon.env)
    process.answer()
    process.kill()
    assert promoted(export_profdata("ours", "--strict", env=daemon.env)) == expected
