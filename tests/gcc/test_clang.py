"""clang's own --coverage, against its stock files and `llvm-cov gcov`."""

import errno
import os
import re
from collections import Counter
from pathlib import Path

import pytest

from shmprof.toolchain.flags import INCLUDE
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG, LLVM_COV
from tests.support.gcc import export_gcda, take_gcda
from tests.support.generator import generate
from tests.support.lanes import increments_in
from tests.support.processes import loss_kinds
from tests.support.python import write
from tests.support.stock import export_lcov
from tests.tools.test_doctor import problems

SAMPLE = [PROGRAMS / "sample.c", PROGRAMS / "sample_library.c"]
DRIVER = [PROGRAMS / "driver.c", "-DGCOV", "-w", "-o", "driver"]
LINKS = ["-O2", "-O2 -flto -fuse-ld=lld", "-flto=thin -fuse-ld=lld", "-O2 -flto", "-static"]
LINKS += ["-fsanitize=address"]
LINKS += [f"-fuse-ld={name} -Wl,--gc-sections -s" for name in ("gold", "lld", "mold", "bfd")]


def stock_build(*words, clang=CLANG):
    run(clang, "--coverage", f"-I{INCLUDE}", *words)


def our_build(*words, clang=CLANG, options=()):
    return shmprof("cc", *options, clang, "--coverage", *words).stderr


def by_llvm_cov(directory="."):
    """Lines and calls, and the sorted counts of all branches, by each file's base name."""
    files = {}
    for gcda in Path(directory).rglob("*.gcda"):
        text = run(LLVM_COV, "gcov", "-b", "-c", "-t", gcda.absolute(), cwd=directory).stdout
        for name, listing in re.findall(r"(?s) 0:Source:(\S+)(.*?)(?= 0:Source:|\Z)", text):
            file = files.setdefault(Path(name).name, {"DA": Counter(), "FNDA": Counter(), "B": []})
            for count, line in re.findall(r"(?m)^ *(\d+|#####): *(\d+):", listing):
                file["DA"][int(line)] += int(count.replace("#", "0"))
            for function, calls in re.findall(r"(?m)^function (\S+) called (\d+)", listing):
                file["FNDA"][function] += int(calls)
            taken = re.findall(r"(?m)^branch +\d+ (?:taken (\d+)|never)", listing)
            file["B"] = sorted(file["B"] + [int(one or 0) for one in taken])
    assert files
    return {name: (dict(one["DA"]), dict(one["FNDA"]), one["B"]) for name, one in files.items()}


def by_us(*arguments, **options):
    files, _ = export_lcov("--strict", "--include", "/*", *arguments, **options)
    return {
        name: (one["DA"], one["FNDA"], sorted(one["BRDA"].values())) for name, one in files.items()
    }


def check_sample(daemon, *flags, clang=CLANG):
    words = [*SAMPLE, *flags, "-o", "sample"]
    stock_build(*words, clang=clang)
    output = run("./sample").stdout
    lines, stock = by_llvm_cov(), take_gcda()
    assert our_build(*words, clang=clang) == ""

    assert run("./sample").stdout == output
    assert by_us(*Path().glob("*.gcda")) == lines
    assert take_gcda() == stock

    assert run("./sample", env=daemon.env).stdout == output
    assert take_gcda() == {}
    assert problems("sample") == {}
    for notes in Path().glob("*.gcno"):
        notes.unlink()
    assert export_gcda("--strict", env=daemon.env)[0] == stock
    assert by_us(env=daemon.env) == lines
    assert "clang gcov coverage" in shmprof("show", env=daemon.env).stdout


def test_files_and_lines_equal_the_stock_ones_attached_or_not(daemon, version):
    check_sample(daemon, clang=f"clang-{version}")


@pytest.mark.wide
@pytest.mark.parametrize("flags", LINKS)
def test_each_way_to_link(daemon, flags):
    check_sample(daemon, *flags.split())


@pytest.mark.wide
@pytest.mark.parametrize("language", ["c", "cpp"])
@pytest.mark.parametrize("version", [14, 22])
def test_generated_programs(daemon, version, language):
    """llvm-cov repeats the branches of a block that comes back to its last line, and we do not."""
    words = [*generate(".", "gcov", language, 12), "-w", "-o", "program"]
    clang = f"clang{'++' * (language == 'cpp')}-{version}"
    our_build(*words, *["-std=c++20"] * (language == "cpp"), clang=clang)
    run("./program")
    expected, stock = by_llvm_cov(), take_gcda()
    run("./program", env=daemon.env)
    assert export_gcda(env=daemon.env)[0] == stock
    ours = by_us(env=daemon.env)
    assert ours.keys() == expected.keys()
    for name, (lines, calls, branches) in ours.items():
        assert (lines, calls) == expected[name][:2]
        if name.endswith(".c"):  # we add up the instances of templates, and of headers
            assert set(branches) == set(expected[name][2])


@pytest.mark.wide
def test_meson_with_b_coverage_gives_the_stock_files_live_and_after_a_kill(daemon, start):
    """The server waits in a function with no counters, where the stock build ends."""
    write("library.c", "long third(long n) {\n  if (n % 3)\n    return n;\n  return n / 3;\n}\n")
    server = """
        #include <stdio.h>
        #include <stdlib.h>
        long third(long n);
        __attribute__((no_profile_instrument_function)) static long exchange(long answer) {
            if (answer >= 0)
                printf("%ld\\n", answer), fflush(stdout);
            if (scanf("%ld", &answer) != 1)
                exit(0);
            return answer;
        }
        int main(void) {
            for (long n = -1;;)
                n = third(exchange(n));
        }
    """
    write("server.c", server)
    project = """
        project('server', 'c')
        executable('server', 'server.c', link_with: shared_library('third', 'library.c'))
    """
    write("meson.build", project)
    for directory, compiler in {"stock": CLANG, "ours": f"shmprof cc {CLANG}"}.items():
        run("meson", "setup", "-Db_coverage=true", directory, env={"CC": compiler})
        assert "shmprof:" not in run("meson", "compile", "-C", directory).stdout
    run("stock/server", input="9\n10\n12\n")
    lines, stock = by_llvm_cov("stock"), take_gcda("stock")
    assert len(stock) == 2

    process = start("ours/server", env=daemon.env)
    assert [process(n) for n in (9, 10, 12)] == [3, 10, 4]
    assert export_gcda(env=daemon.env)[0] == stock
    process.kill()
    assert export_gcda(env=daemon.env)[0] == stock
    assert by_us(env=daemon.env)["library.c"] == lines["library.c"]


def test_no_dump_reset_fork_or_exec_changes_the_counts_of_an_attached_program(daemon, start):
    our_build(*DRIVER)
    server = start("./driver").do("work 2")
    assert server("attach", daemon.socket) == 0
    server.do("work 3", "dump", "reset", "children 2 work 10")
    assert server("exec", "/no/such/program") == -1
    server.do("work 100").finish()
    assert (daemon.calls()["handler"], take_gcda()) == (125, {})
    assert loss_kinds(daemon.snapshot()) == []


def test_after_a_detach_the_stock_file_has_only_the_rest(daemon, start):
    our_build(*DRIVER)
    start("./driver", env=daemon.env).do("work 3", "detach", "work 4").finish()
    assert daemon.calls()["handler"] == 3
    assert by_llvm_cov(".")["driver.c"][1]["handler"] == 4


def test_a_dump_that_has_added_an_old_file_is_a_named_loss(daemon, start):
    our_build(*DRIVER)
    run("./driver", "work 5")
    assert start("./driver").do("work 1", "dump")("attach", daemon.socket) == 0
    assert loss_kinds(daemon.snapshot()) == ["merged"]


def test_a_plugin_is_loaded_twice_by_a_host_from_gcc(daemon, start, build, here):
    our_build(PROGRAMS / "plugin.c", "-shared", "-fPIC", "-o", "plugin.so")
    host = start(build.driver(compiler="gcc"), env=daemon.env)
    for _ in range(2):
        host.do(f"load 0 {here}/plugin.so", "call 0 4", "reset", "dump", "unload 0")
    host.do("work 1").finish()
    assert (daemon.calls()["plugin_work"], daemon.calls()["handler"], take_gcda()) == (8, 1, {})


def test_a_supplied_region_of_the_size_that_is_asked_for_is_enough(start):
    our_build(*DRIVER)
    Path("region").write_bytes(bytes(int(shmprof("size", "driver").stdout)))
    server = start("./driver")
    assert server("attach_region", "region") == 0
    server.do("work 6").kill()
    assert by_us("region")["driver.c"][1]["handler"] == 6


def test_threads_count_exactly_in_lanes(daemon):
    source = """
        #include <pthread.h>
        void step(void) {}
        static void *work(void *unused) {
            for (int n = 0; n < 1000000; n++)
                step();
            return unused;
        }
        int main(void) {
            pthread_t threads[4];
            for (int n = 0; n < 4; n++)
                pthread_create(&threads[n], 0, work, 0);
            for (int n = 0; n < 4; n++)
                pthread_join(threads[n], 0);
        }
    """
    assert our_build(write("main.c", source), "-o", "main", options=["--threads"]) == ""
    assert increments_in("main")[0] > 0
    run("./main", env=daemon.env)
    run("./main")
    assert daemon.calls()["step"] == by_llvm_cov()["main.c"][1]["step"] == 4_000_000


def test_objects_that_differ_only_in_their_directory_stay_apart(daemon):
    for name in ("a", "b"):
        write(f"{name}/part.c", "static void part(void) {}\nvoid (*const NAME)(void) = part;\n")
        shmprof("cc", CLANG, "--coverage", f"-DNAME={name}", "-c", "part.c", cwd=name)
    write("part.c", "extern void (*const a)(void), (*const b)(void);\nint main() { b(); }\n")
    assert our_build("part.c", "a/part.o", "b/part.o", "-o", "main") == ""
    run("./main", env=daemon.env)
    text = shmprof("export", "--format", "lcov", "-o", "-", env=daemon.env).stdout
    found = re.findall(r"(?s)SF:\S*/([ab])/part.c\n.*?FNDA:(\d+)", text)
    assert sorted(found) == [("a", "0"), ("b", "1")]


def test_the_link_says_when_it_cannot_tell_where_clang_ran():
    for directory in (".", "build"):
        write(f"{directory}/main.c", "int main(void) {}\n")
    os.mkdir("build/objects")
    our_build("-c", "main.c", "-o", "build/objects/main.o")
    assert "does not say where it ran" in our_build("build/objects/main.o")


def test_an_object_that_the_wrapper_has_not_compiled_fails_the_link():
    stock_build("-c", SAMPLE[1])
    words = ["cc", CLANG, "--coverage", SAMPLE[0], "sample_library.o"]
    assert "-fdata-sections" in shmprof(*words, status=1).stderr
    assert not Path("a.out").exists()


def test_beside_llvms_counters_they_are_left_to_the_stock_runtime_with_a_warning(daemon):
    said = our_build(*SAMPLE, "-o", "sample", options=["--coverage"])
    assert "stock files alone" in said
    run("./sample", env=daemon.env)
    assert (daemon.calls()["main"], len(take_gcda())) == (1, 2)


def test_a_build_without_the_wrapper_attaches(daemon):
    compiler = ["--compiler", f"{CLANG} --coverage"]
    cflags, libs = (shmprof("flags", one, *compiler).stdout.split() for one in ("cflags", "libs"))
    stock_build(*cflags, *SAMPLE, *libs, "-o", "sample")
    run("./sample", env=daemon.env)
    assert daemon.calls()["main"] == 1


@pytest.mark.wide
def test_an_unknown_gcov_version_is_named(daemon, start):
    said = our_build(*DRIVER, "-Xclang", "-coverage-version=A93*", clang="clang-14")
    assert "-coverage-version" in said
    server = start("./driver", env={"SHMPROF_LOG": "stderr"})
    assert server("attach", daemon.socket) == -errno.EPROTONOSUPPORT
    assert "-coverage-version" in server.finish()[1]
    assert take_gcda()
