"""Named counters through shmprof.h."""

import errno
import os
from pathlib import Path

import pytest

from shmprof.profile.snapshot_file import load
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.python import samples_in

EACH = 7 * 200_000 // 4  # of the four values that its threads and children observe
TALLY = {
    "requests_total{code=200,route=/a,b}": 6 * EACH,
    "sizes_bucket{le=0.75}": 2 * EACH,
    "sizes_bucket{le=2.0}": 3 * EACH,
    "sizes_bucket{le=+Inf}": 4 * EACH,
    "sizes_count": 4 * EACH,
    "sizes_sum": 4.5 * EACH,
}


def link(*arguments):
    """With libshmprof, and with no instrumentation."""
    cflags, libs = (shmprof("flags", which).stdout.split() for which in ("cflags", "libs"))
    run("gcc", *cflags, *arguments, *libs)


@pytest.fixture
def program(here):
    link(PROGRAMS / "metrics.c", "-O2", "-pthread", "-o", "metrics")
    return here / "metrics"


def test_they_are_exact_when_the_attach_comes_while_threads_count(program, daemon):
    output = run(program, daemon.socket, status=-9).stdout
    assert output.split() == ["0", "1", str(-errno.EINVAL), str(-errno.EINVAL)]
    assert (samples_in(daemon.snapshot()), daemon.snapshot().losses) == (TALLY, ())


def test_the_first_one_attaches_a_program_that_had_nothing_to_attach(program):
    assert shmprof("run", "--", program, status=-9).stderr == ""
    assert samples_in(load("shmprof.snapshot")) == TALLY


def test_they_count_in_a_supplied_region(program):
    with open("region", "w+b") as region:
        region.truncate(1 << 20)
        env = {"SHMPROF_REGION_FD": region.fileno()}
        run(program, env=env, pass_fds=[region.fileno()], status=-9)
    assert samples_in(load("region")) == TALLY


def test_beside_coverage_each_format_takes_its_own(build, daemon):
    run(build("metrics", "metrics.c", "-pthread"), env=daemon.env, status=-9)
    assert samples_in(daemon.snapshot()) == TALLY
    for kind in ("profdata", "lcov"):
        shmprof("export", "--strict", "--format", kind, "-o", kind, env=daemon.env)
    assert daemon.calls()["serve"] > 0


def test_without_the_library_they_do_nothing(build):
    program = build("metrics", "metrics.c", "-pthread", mode=None, stock=True)
    assert run(program, status=-9).stdout.split() == [
        str(-errno.ENOSYS),
        "1",
        *[str(-errno.ENOSYS)] * 2,
    ]


def test_they_outlast_the_plugin_that_opened_them_and_go_with_the_last_copy(daemon):
    Path("plugin.c").write_text("""
        #include <shmprof.h>
        void count(void) {
            struct shmprof_counter *loads;
            shmprof_counter_open(&loads, "loads", 0);
            shmprof_counter_add(loads, 1);
        }""")
    Path("host.c").write_text("""
        #include <dlfcn.h>
        #include <stdlib.h>
        int main(void) {
            for (int i = 0; i < 3; i++) {
                void *plugin = dlopen("./plugin.so", RTLD_NOW);
                ((void (*)(void))dlsym(plugin, "count"))();
                dlclose(plugin);
            }
            return system("grep -c shmprof-region /proc/$PPID/maps") < 0;
        }""")
    link("-shared", "-fPIC", "plugin.c", "-o", "plugin.so")
    run("gcc", "host.c", "-o", "stock")
    link("host.c", "-o", "linked")
    for host, is_mapped in [("stock", False), ("linked", True)]:
        assert bool(int(run(os.path.abspath(host), env=daemon.env).stdout)) == is_mapped
        assert samples_in(daemon.snapshot(name=host)) == {"loads_total": 3}
