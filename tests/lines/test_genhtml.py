"""lcov's tools take the file of a window. The tests of real programs check their own files."""

from pathlib import Path

import pytest

from shmprof.control import Collector
from tests.support.commands import shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.genhtml import assert_genhtml_takes
from tests.support.python import write
from tests.support.stock import read_lcov

SOURCE = """
    #include <stdio.h>
    int twice(int number) {
        return 2 * number;
    }
    int main(void) {
        int number;
        while (scanf("%d", &number) == 1) {
            if (number > 5 && number < 99)
                number = twice(number);
            printf("%d\\n", number);
            fflush(stdout);
        }
        return 0;
    }
"""


@pytest.mark.wide
@pytest.mark.parametrize("compiler", [CLANG, Gcc(MAIN_GCC).cc])
def test_a_window_in_which_a_loop_ran_and_its_function_was_not_called(daemon, start, compiler):
    shmprof("cc", "--coverage", compiler, write("loop.c", SOURCE), "-o", "loop")
    program = start("./loop", env=daemon.env)
    assert program(1) == 1
    with Collector.connect(daemon.socket) as collector, collector.window("turns"):
        assert [program(7), program(8), program(2)] == [14, 16, 2]
    shmprof("export", "--format", "lcov", "-o", "out", "--window", "turns", env=daemon.env)
    (file,) = read_lcov(Path("out").read_text()).values()
    assert (file["FNDA"], file["DA"][9], file["DA"][13]) == ({"main": 1, "twice": 2}, 2, 0)
    assert_genhtml_takes("out")
