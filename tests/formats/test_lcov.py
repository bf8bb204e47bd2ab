"""Our lcov against llvm-cov's, and finding the binaries of builds that carry no map."""

import os
import shutil
from pathlib import Path

import pytest

from shmprof.formats.lines import PathRules
from shmprof.mapping.remarks import Remarks
from tests.support.commands import PROGRAMS, error_of, run, shmprof
from tests.support.compilers import CLANG, LLVM_COV, MAIN_VERSION
from tests.support.rust import copy_workspace
from tests.support.stock import export_lcov, read_lcov, run_stock

LCOV = ["export", "--format", "lcov", "-o", "out"]


@pytest.fixture
def sample(build, here):
    """A copy of the sample program that has no map, and has run once."""
    program = Path(shutil.copy(build.sample(with_map=False), here))
    shmprof("run", "--", program, 9)
    return program


def steps_in(*arguments):
    return export_lcov(*arguments)[0]["sample_library.c"]["FNDA"]["collatz_steps"]


@pytest.mark.parametrize("language", ["c", "c++"])
def test_lines_functions_and_branches_equal_llvm_covs(daemon, build, version, language):
    def program(stock):
        if language == "c":
            return build.sample(compiler=f"clang-{version}", stock=stock)
        sources = ["shapes.cpp", "shapes_library.cpp"]
        return build("shapes", *sources, compiler=f"clang++-{version}", stock=stock)

    _, profiles = run_stock(program(True), directory=".")
    run(f"llvm-profdata-{version}", "merge", *profiles, "-o", "stock.profdata")
    export = ["export", "-format=lcov", "-instr-profile=stock.profdata", program(True)]
    expected = read_lcov(run(f"llvm-cov-{version}", *export).stdout)
    if language == "c++":  # only the newest adds up the branches of a template's instances
        for path, file in read_lcov(run(LLVM_COV, *export).stdout).items():
            expected[path]["BRDA"] = file["BRDA"]
    run(program(False), env=daemon.env)
    said = shmprof(*LCOV, "--strict", env=daemon.env).stderr.splitlines()
    assert ["called replaceable" in line for line in said] == [True] * (language == "c")
    assert read_lcov(Path("out").read_text()) == expected


@pytest.mark.wide
def test_programs_from_clang_14_clang_22_and_rustc_give_one_report(daemon, build, here):
    workspace = copy_workspace(here)
    shmprof("cargo", "--coverage", "build", cwd=workspace)
    run(build.sample(compiler="clang-14"), 9, env=daemon.env)
    run(build.driver(compiler="clang-22"), "work 4", env=daemon.env)
    run(workspace / "target/debug/server", env=daemon.env)
    files, _ = export_lcov("--strict", env=daemon.env)
    assert files["sample_library.c"]["FNDA"]["collatz_steps"] == 9
    assert (files["driver.c"]["FNDA"]["handler"], files["lib.rs"]["DA"][5]) == (4, 50)
    shmprof(*LCOV, env=daemon.env)
    assert run("genhtml", "-q", "--branch-coverage", "out", "-o", "html").stderr == ""

    shmprof("export", "--format", "profdata", "-o", "all", env=daemon.env)
    objects = [
        "-object",
        build.sample(compiler="clang-14"),
        "-object",
        build.driver(compiler="clang-22"),
    ]
    report = run(
        LLVM_COV,
        "export",
        "-format=lcov",
        "-instr-profile=all",
        workspace / "target/debug/server",
        *objects,
    )
    assert {"FNDA:9,collatz_steps", "FNDA:4,handler", "DA:5,50"} <= set(report.stdout.split())


def test_two_programs_do_not_get_each_others_main(here):
    for name in ("one", "two"):
        Path(f"{name}.c").write_text("int main(void) { return 0; }\n")
        shmprof("cc", "--coverage", CLANG, f"{name}.c", "-o", name)
    shmprof("run", "--", "./one")
    files, _ = export_lcov("--binary", ".")
    assert {name: file["DA"] for name, file in files.items()} == {"one.c": {1: 1}, "two.c": {1: 0}}


def test_a_moved_binary_is_found_by_its_build_id(sample, here):
    (here / "moved").mkdir()
    sample.rename("moved/renamed")
    assert "has been moved" in error_of(*LCOV, "shmprof.snapshot")
    assert (
        steps_in("--binary", "moved/renamed") == steps_in("--binary", "moved", "--binary", ".") == 9
    )


def test_a_rebuilt_binary_is_never_taken_for_the_one_that_ran(sample, build):
    shutil.copy(build.sample("-O2"), sample)
    assert "since it ran" in error_of(*LCOV, "shmprof.snapshot", "--binary", sample)
    assert not os.path.exists("out")


def test_a_stripped_binary_needs_its_unstripped_copy(sample, build):
    run(f"llvm-strip-{MAIN_VERSION}", sample)
    assert "no coverage map" in error_of(*LCOV, "shmprof.snapshot")
    assert steps_in("--binary", build.sample(with_map=False)) == 9


def test_a_binary_without_a_build_id_is_matched_by_its_names(build):
    program = build.sample("-Wl,--build-id=none", with_map=False)
    shutil.copy(program, "gone")
    shmprof("run", "--", "./gone", 9)
    os.unlink("gone")
    assert steps_in("--binary", program) == 9


def test_a_missing_binary_among_others_is_a_warning_and_fails_strict(sample, build):
    shmprof("run", "--", "sh", "-c", f"{sample} && {build.driver()} pid")
    sample.unlink()
    files, said = export_lcov()
    assert ("driver.c" in files, "sample.c" in files, "left out" in said) == (True, False, True)
    shmprof(*LCOV, "--strict", status=1)
    assert not os.path.exists("out")


def test_a_pgo_build_has_no_lines(build):
    shmprof("run", "--", build.sample(mode="--pgo"))
    assert "built for PGO" in error_of(*LCOV, "shmprof.snapshot")


def test_a_bad_binary_argument_is_named(sample):
    for path, words in [
        ("missing", "not there"),
        ("shmprof.snapshot", "ELF"),
        ("/bin/sh", "no coverage map"),
    ]:
        assert words in error_of(*LCOV, "shmprof.snapshot", "--binary", path)


def test_filters_and_path_maps_reach_the_export(sample):
    shmprof(
        *LCOV, "--path-map", f"{PROGRAMS}=src", "--include", "src/*", "--exclude", "*_library.c"
    )
    assert list(read_lcov(Path("out").read_text())) == ["src/sample.c"]
    assert "leave none of the 2" in error_of(*LCOV, "shmprof.snapshot", "--include", "*.rs")
    shmprof(*LCOV, "--path-map", "nothing", status=2)


PATHS = [
    "/a/src/x.c",
    "/a/src2/y.c",
    "/a/tests/t.c",
    "/home/me/.cargo/registry/src/i-0123456789abcdef/lib.rs",
]


@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        (PathRules(), PATHS[:3]),
        (PathRules(include=["src"]), [PATHS[0], PATHS[3]]),
        (PathRules(include=["/a/*"], exclude=["./tests/"]), PATHS[:2]),
        (PathRules(path_map=[("/a/src/", "/b"), ("/a", "")]), ["/b/x.c", "src2/y.c", "tests/t.c"]),
    ],
)
def test_rules_go_by_whole_directories(rules, kept):
    assert list(dict(rules.select(dict.fromkeys(PATHS), Remarks()))) == kept


def test_a_line_that_comes_out_below_zero_is_given_as_zero_with_a_note(daemon):
    Path("main.c").write_text(
        '#include <shmprof.h>\nint main(void) {\nif (!shmprof_describe("later", 0))\n'
        "return 0;\nreturn 1;\n}"
    )
    shmprof("cc", "--coverage", CLANG, "main.c")
    run("./a.out", env=daemon.env)
    files, said = export_lcov("--name", "later", env=daemon.env)
    assert (files["main.c"]["DA"][4], files["main.c"]["DA"][5]) == (1, 0)
    assert "below zero" in said
