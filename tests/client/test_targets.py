"""aarch64 under qemu-user, and musl."""

from collections import Counter
from pathlib import Path

import pytest

from shmprof.elf.binary import COUNTERS, require_binary
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG, MAIN_VERSION
from tests.support.debian import files_of
from tests.support.gcc import export_gcda, take_gcda
from tests.support.maps import blob_ids, digests_in
from tests.support.stock import counters_in, export_profdata, run_stock

pytestmark = pytest.mark.wide


@pytest.fixture(scope="module")
def targets(shared_directory):
    """By target: the flags that build for it, and the command that runs the result."""
    runtime = files_of(f"libclang-rt-{MAIN_VERSION}-dev", "arm64")
    resources = shared_directory / "arm-resources"
    resources.mkdir()
    own = Path(run(CLANG, "-print-resource-dir").stdout.strip())
    (resources / "include").symlink_to(own / "include")
    (resources / "lib").symlink_to(next(runtime.rglob("libclang_rt.profile-aarch64.a")).parents[1])

    # Debian builds the runtime for glibc, with fortified calls that musl does not have.
    (shared_directory / "fortified.c").write_text(
        "#include <stdarg.h>\n#include <stdio.h>\n#include <string.h>\n"
        "#define FORWARD(call) { va_list a; va_start(a, f); int n = call; va_end(a); return n; }\n"
        "int __fprintf_chk(FILE *o, int k, const char *f, ...) FORWARD(vfprintf(o, f, a))\n"
        "int __snprintf_chk(char *o, size_t s, int k, size_t z, const char *f, ...)"
        " FORWARD(vsnprintf(o, s, f, a))\n"
        "void *__memcpy_chk(void *o, void *i, size_t s, size_t z) { return memcpy(o, i, s); }\n"
        "void *__memset_chk(void *o, int c, size_t s, size_t z) { return memset(o, c, s); }\n"
        "char *__strncpy_chk(char *o, char *i, size_t s, size_t z) { return strncpy(o, i, s); }\n"
    )
    run("musl-gcc", "-c", "-fPIC", "fortified.c", cwd=shared_directory)
    musl = [
        "-nostdlibinc",
        "-isystem/usr/include/x86_64-linux-musl",
        "-B/usr/lib/x86_64-linux-musl",
    ]
    musl += ["-L/usr/lib/x86_64-linux-musl", str(shared_directory / "fortified.o")]
    return {
        "aarch64": (
            ["--target=aarch64-linux-gnu", f"-resource-dir={resources}"],
            ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
        ),
        "musl": ([*musl, "-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1", "-static-libgcc"], []),
        "musl-static": ([*musl, "-static"], []),
    }


@pytest.fixture(params=["aarch64", "musl", "musl-static"])
def target(request, targets):
    return targets[request.param]


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_aarch64_counters_fill_whole_64_kb_pages(build, targets, linker):
    binary = require_binary(str(build.sample(*targets["aarch64"][0], f"-fuse-ld={linker}")))
    counters = binary.sections[COUNTERS]
    assert (binary.machine, counters.address % 65536, counters.size) == ("EM_AARCH64", 0, 65536)


def test_the_export_equals_the_stock_profile(daemon, build, target):
    flags, runner = target
    output, profiles = run_stock(*runner, build.sample(*flags, stock=True), directory=".")
    assert run(*runner, build.sample(*flags), env=daemon.env).stdout == output
    assert counters_in(export_profdata("ours", "--strict", env=daemon.env)) == counters_in(
        *profiles
    )


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_the_map_arrives(daemon, build, target, linker):
    flags, runner = target
    run(*runner, build.sample(*flags, f"-fuse-ld={linker}"), env=daemon.env)
    sources = (PROGRAMS / name for name in ("sample.c", "sample_library.c"))
    assert digests_in(daemon.snapshot()) == blob_ids(*sources)


def test_values_from_both_sides_of_an_attach_beside_a_thread_are_kept(daemon, build, target):
    flags, runner = target
    kernel_headers = ["-idirafter/usr/include", "-idirafter/usr/include/x86_64-linux-gnu"]
    commands = f"thread,hot 50,cold 10,attach {daemon.socket},hot 40,_exit 0"
    run(*runner, build.driver(*flags, *kernel_headers, mode="--pgo"), commands)
    assert daemon.targets() == [("handler", 90), ("setup", 10)]


def test_forks_count_once(daemon, build, target):
    flags, runner = target
    run(*runner, build("forks", "forks.c", *flags), "tests", env=daemon.env)
    calls = daemon.calls()
    assert (calls["main"], calls["step"], daemon.snapshot().series[0].runs) == (1, 10, 11)


@pytest.mark.parametrize("variant", [["-O0"], ["-O2"], ["-O2", "-fprofile-update=atomic"]], ids=str)
def test_attaching_and_switching_beside_threads_is_exact(start_daemon, build, target, variant):
    flags, runner = target
    program = build("threads", "threads.c", *flags, *variant)
    daemons = [start_daemon("first"), start_daemon("second")]
    steps = [daemons[0].socket, daemons[1].socket, "detach", daemons[0].socket]
    expected = Counter()
    for _ in range(40):
        counts = run(*runner, program, *steps).stdout.split()
        expected += Counter({f"work{index}": int(counts[index]) for index in range(4)})
    counted = sum((Counter(daemon.calls()) for daemon in daemons), Counter())
    assert {name: counted[name] for name in expected} == expected
    assert not any(daemon.snapshot().losses for daemon in daemons)


def test_threads_are_exact_with_lanes_or_with_atomics(daemon, build, target):
    flags, runner = target
    program = build("racers", "racers.c", "-O2", *flags, threads=True)
    run(*runner, program, env=daemon.env)
    shown = shmprof("show", env=daemon.env).stdout
    assert (daemon.calls()["contended"], "warning" in shown) == (4_000_000, False)
    expected = "only x86-64 has lanes" if runner else "it has lanes"
    assert expected in shmprof("doctor", program).stdout


def test_a_plugin_is_counted(daemon, build, targets):
    for name in ("aarch64", "musl"):
        flags, runner = targets[name]
        host = build("host", "host.c", *flags)
        shmprof("run", "--name", name, "--", *runner, host, build.plugin(*flags), 3, env=daemon.env)
        assert daemon.calls(name=name)["plugin_work"] == 3


def test_clangs_gcov_counters_give_the_stock_files(daemon, targets):
    flags, runner = targets["aarch64"]
    sources = [PROGRAMS / "sample.c", PROGRAMS / "sample_library.c"]
    shmprof("cc", CLANG, "--coverage", "-O3", *flags, *sources, "-o", "sample")
    run(*runner, "./sample")
    stock = take_gcda()
    run(*runner, "./sample", env=daemon.env)
    assert (len(stock), export_gcda("--strict", env=daemon.env)[0]) == (2, stock)
