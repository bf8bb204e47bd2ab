"""Only `make soak` has time for 2^32 real increments."""

from tests.support.commands import shmprof
from tests.support.go import exported


def test_a_loop_that_wraps_the_stock_counter_before_a_late_attach_is_exact(driver, daemon, start):
    program = start(driver, env=daemon.env | {"SHMPROF_SIGNAL": "USR2"})
    assert program("loop", 2**32 + 6) == 2**31 + 3
    shmprof("attach", program.pid)
    assert f" 1 {2**32 + 6}\n" in exported(env=daemon.env)
