"""Stock .profraw files in `show`, `merge` and `export`."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shmprof.formats.export import to_profdata
from shmprof.languages.llvm.profraw import read_profraw
from shmprof.protocol.errors import ShmprofError
from tests.support.commands import error_of, run, shmprof
from tests.support.compilers import LLVM_PROFDATA
from tests.support.stock import contents_of, export_lcov, export_profdata, run_stock

LCOV = ("export", "--format", "lcov", "-o", "out")


def test_runs_under_aslr_become_one_series(build):
    for _ in range(10):
        _, files = run_stock(build.driver(mode="--pgo", stock=True), "hot 9,cold 1", directory=".")
    shown = shmprof("show", "--json", "--function", "dispatch", *files).stdout
    (series,) = json.loads(shown)["series"]
    assert (series["name"], series["runs"]) == ("profraw", 10)
    assert series["functions"][0]["sites"][0]["values"] == [
        {"value": "handler", "count": 90},
        {"value": "setup", "count": 10},
    ]


def test_a_file_with_several_modules_is_read_whole(build):
    plugin = build.plugin(mode="--pgo", stock=True)
    driver = build.driver(mode="--pgo", stock=True)
    run(driver, f"load 0 {plugin},call 0 4,hot 2", env={"LLVM_PROFILE_FILE": "both"})
    assert contents_of(export_profdata("ours", "both")) == contents_of("both")
    assert "plugin_work" in str(contents_of("ours"))


def test_one_report_has_programs_that_attached_and_ones_that_never_did(daemon, build, version):
    options = {"compiler": f"clang-{version}"}
    stock = build.sample(stock=True, **options)
    _, files = run_stock(stock, 9, directory=".")
    run(build.sample(**options), 5, env=daemon.env)
    run(build.driver(), "work 3", env=daemon.env)
    shmprof("snapshot", "-o", "live", env=daemon.env)
    shmprof("merge", "-o", "all", "live", *files)
    lines, said = export_lcov("all", "--strict", "--binary", stock)
    assert (lines["driver.c"]["FNDA"]["handler"], "left" in said) == (3, False)
    assert lines["sample_library.c"]["FNDA"]["collatz_steps"] == 14


def test_lcov_asks_for_the_binary(build):
    _, files = run_stock(build.sample(stock=True), directory=".")
    assert "Name the binary that ran with --binary" in error_of(*LCOV, *files)


def test_the_empty_file_of_a_killed_program_is_a_named_loss(build):
    driver = build.driver(stock=True)
    run(driver, "work 1", env={"LLVM_PROFILE_FILE": "raw/whole.profraw"})
    run(driver, "_exit 0", env={"LLVM_PROFILE_FILE": "raw/killed.profraw"})
    said = shmprof("export", "--format", "profdata", "-o", "out", "raw").stderr
    assert "has not exited cleanly (raw/killed.profraw)" in said
    assert "handler" in run(LLVM_PROFDATA, "show", "--all-functions", "out").stdout


def test_a_file_that_is_named_twice_is_a_named_loss(build):
    _, files = run_stock(build.sample(stock=True), directory=".")
    assert "counts twice" in shmprof("show", *files, *files).stdout


def test_a_directory_with_no_profile_is_refused():
    assert "is a directory with no .profraw" in error_of("show", ".")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data[:100], "cut short"),
        (lambda data: data[:-8], "cut short in its value profiles"),
        (lambda data: data + b"trailing", "no profile follows"),
        (lambda data: data[:8] + b"\x63" + data[9:], "raw profile version 99"),
        (lambda data: data[:1] + b"R" + data[2:], "32-bit"),
    ],
)
def test_a_damaged_file_is_refused_by_its_name_and_fault(build, change, words):
    _, (file,) = run_stock(build.driver(mode="--pgo", stock=True), "hot 1", directory=".")
    file.write_bytes(change(file.read_bytes()))
    error = error_of("show", file)
    assert (str(file) in error, words in error) == (True, True), error


def test_no_change_of_a_word_raises_anything_but_our_own_errors(build):
    flags = ["-O1", "-mllvm", "-enable-vtable-value-profiling", "-ftemporal-profile"]
    program = build("kinds", "kinds.cpp", *flags, mode="--pgo", compiler="clang++-22", stock=True)
    _, (file,) = run_stock(program, 100, directory=".")
    data, status, refused = file.read_bytes(), Path(file).stat(), []

    @settings(max_examples=400)
    @given(
        st.integers(2, len(data) // 4 - 1), st.sampled_from([0, 1, 255, 2**16, 2**31, 2**32 - 1])
    )
    def check(at, value):
        changed = data[: 4 * at] + value.to_bytes(4, "little") + data[4 * at + 4 :]
        try:
            to_profdata(read_profraw(changed, status))
        except ShmprofError as error:
            refused.append(error)

    check()
    assert refused
