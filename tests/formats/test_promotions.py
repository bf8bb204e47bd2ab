"""A killed program's profile makes the compiler promote what a stock clean exit's does."""

import shutil
import signal

import pytest

from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import LLVM_PROFDATA, MAIN_VERSION
from tests.support.lua import Lua
from tests.support.stock import export_profdata, promotions, promotions_in, stock_profile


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
@pytest.mark.parametrize("version", [14, 19, MAIN_VERSION, 23])
def test_lua(daemon, here, version):
    lua = Lua(here, version)
    profiles = lua.profile_of_a_clean_exit(), lua.profile_of_a_kill(daemon)
    # Counts differ by the last few calls.
    expected, found = (
        [(place, what) for place, what, _ in promotions(lua.clang, profile, *lua.source)]
        for profile in profiles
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
