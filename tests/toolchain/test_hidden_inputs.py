"""Inputs and options that reach the linker by other ways than the compiler's command line."""

import shlex
from pathlib import Path

import pytest

from tests.support.commands import run, shmprof
from tests.support.compilers import CLANG, STOCK_FLAGS
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.maps import blob_ids, digests_in
from tests.support.python import write

GCC = Gcc(MAIN_GCC).cc
FILES = {
    "inputs": "main.o -o program",
    "nested": "@inputs",
    "for-linker": "-Wl,@inputs",
    "inputs.ld": "INPUT(main.o)",
    "whole.ld": "INPUT(main.o) SECTIONS { .own : { *(.own) } } INSERT AFTER .data;",
}
LINES = [
    "-Wl,@inputs",
    "@nested",
    "@for-linker",
    "-Xlinker @nested",
    "-Xlinker main.o -Xlinker -o -Xlinker program",
    "--for-linker=main.o --for-linker --output=program",
    "main.o -o other -Wl,-oprogram",
    "-Wl,-L.,--library=main -o program",
    "inputs.ld -o program",
    "-Wl,-T,whole.ld -o program",
    "-Wl,--script=whole.ld -o program",
    "-T whole.ld -o program",
]


@pytest.fixture(autouse=True)
def source(here):
    write("main.c", "int main(void) { return 0; }")


def assert_attaches_with_its_map(daemon):
    run("./program", env=daemon.env)
    assert (daemon.calls(), digests_in(daemon.snapshot())) == ({"main": 1}, blob_ids("main.c"))


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("compiler", [CLANG, GCC])
@pytest.mark.breadth
def test_inputs_and_the_output_are_seen_however_they_are_named(daemon, compiler, line):
    for name, text in FILES.items():
        write(name, text)
    shmprof("cc", "--coverage", compiler, "-c", "main.c")
    run("ar", "rc", "libmain.a", "main.o")
    shmprof("cc", "--coverage", compiler, *line.split())
    assert_attaches_with_its_map(daemon)


@pytest.mark.parametrize("compiler", [CLANG, GCC])
def test_a_runtime_that_a_linker_script_names_is_noticed(daemon, compiler):
    shmprof("cc", "--coverage", compiler, "-c", "main.c")
    plan = run(CLANG, "-###", *STOCK_FLAGS["--coverage"], "main.o").stderr
    llvm = next(word for word in shlex.split(plan) if "libclang_rt.profile" in word)
    runtime = (
        "INPUT(-lgcov)" if compiler == GCC else f"EXTERN(__llvm_profile_runtime) INPUT({llvm})"
    )
    write("runtime.ld", runtime)
    shmprof("cc", compiler, "main.o", "runtime.ld", "-o", "program")
    assert_attaches_with_its_map(daemon)


@pytest.mark.parametrize(
    "line", [f"{GCC} -specs=./specs", "./own-gcc", "./own-clang", f"{CLANG} --config ./config"]
)
@pytest.mark.breadth
def test_profile_flags_in_a_file_or_in_a_script_are_noticed(daemon, line):
    flags = " ".join(STOCK_FLAGS["--coverage"])
    write("config", flags)
    write("specs", "*self_spec:\n+ -fprofile-arcs -ftest-coverage\n\n")
    write("own-gcc", f'#!/bin/sh\nexec {GCC} --coverage "$@"').chmod(0o755)
    write("own-clang", f'#!/bin/sh\nexec {CLANG} {flags} "$@"').chmod(0o755)
    shmprof("cc", *line.split(), "-c", "main.c")
    shmprof("cc", *line.split(), "main.o", "-o", "program")
    assert_attaches_with_its_map(daemon)


def test_a_plain_program_that_only_mentions_the_counters_is_left_alone():
    write("main.c", 'const char *name = "__llvm_prf_cnts";\nint main(void) { return 0; }')
    run(CLANG, "main.c", "-o", "direct")
    shmprof("cc", CLANG, "main.c", "-o", "wrapped")
    assert Path("wrapped").read_bytes() == Path("direct").read_bytes()
