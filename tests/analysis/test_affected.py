"""The windows that a change affects."""

import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from shmprof.profile.snapshot_file import load, save
from tests.support.commands import error_of, run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.projects import commit, git
from tests.support.python import write

GCC = Gcc(MAIN_GCC).cc
FILES = {
    "shop.h": """
        #define RATE 2
        static inline int twice(int x) { return x * RATE; }
        int tax(int);
    """,
    "tax.c": '#include "shop.h"\nint tax(int x) {\n    return twice(x) / 5;\n}\n',
    "main.c": """
        #include <stdio.h>
        #include "shop.h"
        static int stock = 3;
        int price(int x) {
            return x + stock;
        }
        int unused(void) {
            return 40;
        }
        static int start_up(void) {
            return 50;
        }
        static int serve(int x) {
            return x == 1 ? price(x) : x == 2 ? tax(x) : 0;
        }
        int main(int argc, char **argv) {
            if (argc > 1)
                return serve(argv[1][0] - '0') < 0;
            start_up();
            for (int x; scanf("%d", &x) == 1; fflush(stdout))
                printf("%d\\n", serve(x));
        }
    """,
    "tool.c": "int main(void) { return 0; }\n",
    "Makefile": "all:\n",
    "README.md": "A shop.\n",
}
OF_SHOP = ["none", "price", "tax"]
EVERY = [*OF_SHOP, "tool"]


def record(daemon, compiler, *flags):
    """In a copy that is gone afterwards."""
    git("clone", "-q", "shop", "build", cwd=".")
    shmprof("cc", "--coverage", compiler, *flags, "main.c", "tax.c", "-o", "shop", cwd="build")
    shmprof("cc", "--coverage", compiler, *flags, "tool.c", "-o", "tool", cwd="build")
    for number, name in enumerate(OF_SHOP):
        shmprof("window", "run", name, "--", "build/shop", number, env=daemon.env)
    shmprof("window", "run", "tool", "--", "build/tool", env=daemon.env)
    shmprof("snapshot", "--windows", "-o", "tests.snapshot", env=daemon.env)
    shutil.rmtree("build")


def affected(*options, revision="v1"):
    result = shmprof("affected", revision, *options, "../tests.snapshot", cwd="shop")
    return result.stdout.split(), result.stderr


def after(name, old, new, *options):
    path = Path("shop", name)
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    try:
        return affected(*options)
    finally:
        path.write_text(text)


@pytest.mark.parametrize("compiler", [CLANG, GCC])
def test_a_change_selects_the_windows_that_it_could_reach(daemon, compiler):
    commit("shop", FILES, "v1")
    record(daemon, compiler)
    assert affected() == ([], "")
    assert after("main.c", "x + stock", "x - stock") == (["price"], "")
    assert after("shop.h", "x * RATE", "RATE * x") == (["tax"], "")
    assert after("main.c", "return 40", "return 41") == ([], "")
    assert after("main.c", "int price", "/* New. */\n\nint price") == ([], "")
    for change, names, words in (
        (("main.c", "stock = 3", "stock = 4"), OF_SHOP, "main.c has changed outside any function"),
        (("shop.h", "RATE 2", "RATE 3"), EVERY, "selects 4 of the 4 windows"),
        (("Makefile", "all", "any"), EVERY, "Makefile has changed, and is not measured"),
    ):
        found, said = after(*change)
        assert (found, words in said) == (names, True)
    assert after("README.md", "shop", "store", "--exclude", "*.md") == ([], "")
    write("shop/new.c", "int more;\n")
    assert affected()[0] == EVERY


def test_windows_from_before_or_after_the_revision_are_compared_with_both_ends(daemon):
    commit("shop", FILES, "v1")
    commit("shop", {"tax.c": FILES["tax.c"].replace("/ 5", "/ 6")}, "v2")
    record(daemon, CLANG)
    assert (affected()[0], affected(revision="v2")[0]) == (["tax"], [])
    commit("shop", {"main.c": FILES["main.c"].replace("x + stock", "x - stock")}, "v3")
    assert affected(revision="v3") == (["price"], "")


def test_a_servers_start_up_affects_all_its_windows(daemon, start):
    commit("shop", FILES, "v1")
    shmprof("cc", "--coverage", CLANG, "main.c", "tax.c", "-o", "../server", cwd="shop")
    server = start("./server", env=daemon.env)
    server(0)
    for number, name in enumerate(OF_SHOP):
        shmprof("window", "start", name, env=daemon.env)
        server(number)
        shmprof("window", "stop", name, env=daemon.env)
    shmprof("snapshot", "--windows", "-o", "tests.snapshot", env=daemon.env)
    assert after("main.c", "x + stock", "x - stock") == (["price"], "")
    found, said = after("main.c", "return 50", "return 51")
    assert (found, "before or between the windows" in said) == (OF_SHOP, True)


def test_a_server_that_starts_beside_short_runs_of_itself_affects_the_later_windows(daemon):
    commit("shop", FILES, "v1")
    shmprof("cc", "--coverage", CLANG, "main.c", "tax.c", "-o", "../server", cwd="shop")
    run("mkfifo", "in", "out")
    ask = "echo {} >in; head -n 1 out"
    start = "./server 0; ./server <>in 1<>out 2>/dev/null & echo $! >pid; "
    shmprof("window", "run", "first", "--", "sh", "-c", start + ask.format(0), env=daemon.env)
    try:
        daemon.wait_for_folds(left=1)
        shmprof("window", "run", "later", "--", "sh", "-c", ask.format(1), env=daemon.env)
    finally:
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
    shmprof("snapshot", "--windows", "-o", "tests.snapshot", env=daemon.env)
    assert after("main.c", "x + stock", "x - stock") == (["later"], "")
    assert after("main.c", "return 50", "return 51")[0] == ["first", "later"]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        ([GCC, "-O2"], "-fno-early-inlining"),
        ([CLANG, "-mllvm", "-enable-single-byte-coverage"], "only first runs"),
    ],
)
def test_where_the_counters_cannot_tell_all_of_the_programs_windows_run(daemon, build, words):
    commit("shop", FILES, "v1")
    record(daemon, *build)
    found, said = after("main.c", "x + stock", "x - stock")
    assert (found, words in said) == (OF_SHOP, True)


def test_a_window_that_cannot_tell_is_affected_by_any_change(daemon, build):
    commit("shop", FILES, "v1")
    shmprof("window", "run", "empty", "--", "true", env=daemon.env)
    shmprof("window", "run", "pgo", "--", build.driver(mode="--pgo"), "pid", env=daemon.env)
    record(daemon, CLANG)
    assert affected() == ([], "")
    found, said = after("main.c", "return 40", "return 41")
    assert (found, "nothing was measured" in said, "PGO" in said) == (["empty", "pgo"], True, True)


def test_no_windows_and_no_git_are_errors(daemon, build):
    commit("shop", FILES, "v1")
    run(build.driver(), "pid", env=daemon.env)
    assert "no stopped windows" in error_of("affected", "v1", cwd="shop", env=daemon.env)
    assert "need a git checkout" in error_of("affected", "v1", env=daemon.env)


def test_a_damaged_window_is_refused(daemon):
    commit("shop", FILES, "v1")
    record(daemon, CLANG)
    snapshot = load("tests.snapshot")
    torn = [replace(one, reading=one.reading[:-9]) for one in snapshot.windows]
    save(replace(snapshot, windows=tuple(torn)), "tests.snapshot")
    write("shop/Makefile", "other:\n")
    assert "not valid" in error_of("affected", "v1", "../tests.snapshot", cwd="shop")


@pytest.mark.parametrize("flags", [["-O2"], ["-O2", "-fno-early-inlining"]])
def test_a_function_that_gcc_folds_away_is_not_passed_over(daemon, flags):
    text = "int mid(int x) {\n    return x + 2;\n}\nint main(int n) {\n    return mid(n) != 3;\n}\n"
    commit("shop", {"main.c": text}, "v1")
    shmprof("cc", "--coverage", GCC, "-w", *flags, "main.c", "-o", "../program", cwd="shop")
    shmprof("window", "run", "one", "--", "./program", env=daemon.env)
    shmprof("snapshot", "--windows", "-o", "tests.snapshot", env=daemon.env)
    found, said = after("main.c", "x + 2", "x + 7")
    listed = shmprof("report", "--never-run", cwd="shop", env=daemon.env).stdout
    assert found == ["one"]
    assert ["-fno-early-inlining" in one for one in (said, listed)] == [len(flags) == 1] * 2


def test_a_file_with_no_counters_is_compared_with_what_it_was_when_the_window_ran(daemon):
    commit("shop", FILES, "v1")
    shmprof("cc", "--coverage", CLANG, "tool.c", "-o", "../tool", cwd="shop")

    def record_in_checkout():
        shmprof("window", "run", "tool", "--", "../tool", cwd="shop", env=daemon.env)
        shmprof("snapshot", "--windows", "-o", "tests.snapshot", env=daemon.env)

    record_in_checkout()
    commit("shop", {"Makefile": "other:\n"}, "v2")
    found, said = affected(revision="v2")
    assert (found, "since they ran, Makefile has changed" in said) == (["tool"], True)
    write("shop/Makefile", "edited:\n")
    write("shop/new.c", "int more;\n")
    record_in_checkout()
    commit("shop", {}, "v3")
    assert affected(revision="v3") == ([], "")
    git("checkout", "-q", "v2", cwd="shop")
    assert affected(revision="v2")[0] == ["tool"]
