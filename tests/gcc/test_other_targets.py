"""GCC for aarch64, under qemu-user."""

import pytest

from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.gcc import export_gcda, take_gcda

pytestmark = pytest.mark.wide

ARM = ("aarch64-linux-gnu-gcc", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"])


@pytest.mark.parametrize("late", [False, True])
def test_aarch64_gives_the_stock_files(daemon, late):
    compiler, runner = ARM
    arguments = ["-O2", "-frandom-seed=1", PROGRAMS / "gcc_kinds.c", "-o", "program"]
    run(compiler, "--coverage", *shmprof("flags", "cflags").stdout.split(), *arguments)
    run(*runner, "./program", 3)
    expected = take_gcda()
    shmprof("cc", "--coverage", compiler, *arguments)
    env = {"ATTACH_TO": daemon.socket} if late else daemon.env
    run(*runner, "./program", 3, env=env)
    assert export_gcda("--strict", env=daemon.env)[0] == expected


def test_aarch64_counts_values_through_forks(daemon, build):
    compiler, runner = ARM
    program = build.driver("-O2", mode="--pgo", compiler=compiler)
    run(*runner, program, "hot 90,children 2 cold 5,_exit 0", env=daemon.env)
    assert daemon.targets() == [("handler", 90), ("setup", 10)]
