"""Each language says which function each of its counters belongs to."""

import sys

import pytest

from shmprof.formats.functions import list_functions
from shmprof.mapping.listing import largest_cells
from shmprof.profile.difference import subtract
from tests.support.commands import shmprof
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.python import write


def functions_that_ran(snapshot):
    ran = set()
    for series, listed in zip(snapshot.series, list_functions(snapshot), strict=True):
        names = listed.by_number()[0]
        cells = largest_cells(listed.owners(), series.segments, len(names))
        ran |= {name.split(":")[-1] for name, cell in zip(names, cells, strict=True) if cell}
    return ran


@pytest.mark.parametrize("compiler", [{}, {"compiler": Gcc(MAIN_GCC).cc}], ids=["clang", "gcc"])
def test_a_function_has_run_without_a_call_if_its_loop_has(daemon, build, start, compiler):
    driver = start(build.driver(**compiler), env=daemon.env).do("setup")
    before = daemon.snapshot()
    driver.do("work 1")
    assert functions_that_ran(subtract(daemon.snapshot(), before)) == {"main", "obey", "handler"}


def test_single_bytes_have_an_owner_each(daemon, build, start):
    start(build.driver("-mllvm", "-enable-single-byte-coverage"), env=daemon.env).do("work 1")
    assert functions_that_ran(daemon.snapshot()) == {"main", "obey", "handler"}


@pytest.mark.parametrize("options", [[], ["--counts"]], ids=str)
def test_a_definition_in_python_is_not_a_run(daemon, options):
    program = """
        import functools
        @functools.cache
        def decorated(): return 1
        def outer():
            def inner(
                default=1,
            ): return default
            return inner
        outer()
    """
    command = [sys.executable, write("program.py", program)]
    shmprof("run", "--python", "--source", ".", *options, "--", *command, env=daemon.env)
    assert functions_that_ran(daemon.snapshot()) == {"outer"}
