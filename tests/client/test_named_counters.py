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
    (warning,) = shmprof("run", "--", program, status=-9).stderr.splitlines()
    assert "a metric's name" in warning  # of the one that is not valid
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


def test_they_outlast_the_plugin_that_opened_them(daemon):
    Path("plugin.c").write_text("""
        #include <shmprof.h>
        void count(void) {
            struct shmprof_counter *loads;
            shmprof_counter_open(&loads, "loads", 0);
            shmprof_counter_add(loads, 1);
        }""")
    Path("host.c").write_text("""
        #include <dlfcn.h>
        int main(void) {
            for (int i = 0; i < 3; i++) {
                void *plugin = dlopen("./plugin.so", RTLD_NOW);
                ((void (*)(void))dlsym(plugin, "count"))();
                dlclose(plugin);
            }
        }""")
    link("-shared", "-fPIC", "plugin.c", "-o", "plugin.so")
    run("gcc", "host.c", "-o", "stock")
    link("host.c", "-o", "linked")
    for host in ("stock", "linked"):
        run(os.path.abspath(host), env=daemon.env)
        assert samples_in(daemon.snapshot(name=host)) == {"loads_total": 3}


def test_a_library_may_count_after_its_destructors_have_run_at_exit(daemon):
    Path("library.c").write_text("""
        #include <shmprof.h>
        static struct shmprof_counter *calls;
        void count(void) {
            if (!calls)
                shmprof_counter_open(&calls, "calls", 0);
            shmprof_counter_add(calls, 1);
        }""")
    # stdio is flushed after all destructors, as late as another thread could come.
    Path("host.c").write_text("""
        #define _GNU_SOURCE
        #include <stdio.h>
        void count(void);
        static ssize_t flush(void *cookie, const char *data, size_t size) {
            count();
            return size;
        }
        int main(void) {
            count();
            return fputc(0, fopencookie(0, "w", (cookie_io_functions_t){.write = flush}));
        }""")
    link("-shared", "-fPIC", "library.c", "-o", "library.so")
    run("gcc", "host.c", os.path.abspath("library.so"), "-o", "host")
    run("./host", env=daemon.env)
    assert samples_in(daemon.snapshot()) == {"calls_total": 2}
