"""Stock .gcda files in, the .gcno files, and what can be wrong with either or with a build."""

import errno
import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from shmprof.formats.files import load
from shmprof.languages.gcov.gcda import decode_gcda
from shmprof.languages.gcov.module import module_of
from shmprof.profile.snapshot import Snapshot
from shmprof.profile.snapshot_file import save
from tests.support.commands import PROGRAMS, error_of, run, shmprof
from tests.support.gcc import MAIN_GCC, Gcc, export_gcda, export_in_place, take_gcda
from tests.support.stock import export_lcov, read_lcov

GCC = Gcc(MAIN_GCC)


def make_sample(mode="--coverage", *flags, gcc=GCC, stock=False, directory="build", with_map=True):
    """Each call is a new compilation, with a stamp of its own."""
    os.makedirs(directory, exist_ok=True)
    compiler = (
        [gcc.cc, mode] if stock else ["shmprof", "cc", *["--no-map"] * (not with_map), gcc.cc, mode]
    )
    sources = [PROGRAMS / "sample.c", PROGRAMS / "sample_library.c"]
    run(*compiler, *flags, "-c", *sources, cwd=directory)
    run(*compiler, "sample.o", "sample_library.o", "-o", "sample", cwd=directory)
    return Path(directory, "sample").absolute()


def shown(*arguments, **options):
    (series,) = json.loads(shmprof("show", "--json", *arguments, **options).stdout)["series"]
    return series, {function["name"]: function["count"] for function in series["functions"]}


@pytest.mark.parametrize("mode", ["--coverage", "-fprofile-generate"])
def test_stock_files_from_several_places_merge_as_in_one_file(gcc, mode, here):
    program = make_sample(mode, "-O2", "-ftest-coverage", gcc=gcc, stock=True)
    for rounds in (3, 9, 20):
        run(program, rounds, env={"GCOV_PREFIX": here / "runs" / str(rounds)})
        run(program, rounds)
    expected = take_gcda("build")
    export_in_place("--strict", "runs")
    ours = take_gcda("build")
    assert (
        ours == expected if mode == "--coverage" else gcc.contents(ours) == gcc.contents(expected)
    )


def test_a_stock_file_is_written_again_with_its_evictions(gcc):
    run(make_sample("-fprofile-generate", "-O2", gcc=gcc, stock=True), 500)
    ours, _ = export_gcda("build")
    contents = gcc.contents(take_gcda("build"))
    assert "evicted" in str(contents)
    assert gcc.contents(ours) == contents


def test_attached_and_stock_runs_of_one_program_add_up(daemon):
    program = make_sample()
    run(program, 5)
    run(program, 7, env=daemon.env)
    shmprof("snapshot", "-o", "attached", env=daemon.env)
    shmprof("merge", "-o", "both", "attached", "build")
    assert export_lcov("both")[0]["sample_library.c"]["FNDA"]["collatz_steps"] == 12
    ours, _ = export_gcda("--strict", "both")
    run(program, 7)
    assert ours == take_gcda("build")


def test_two_programs_that_share_an_object_get_one_file(daemon):
    cc = GCC.compiler("--coverage", driver="g++")
    cc("shapes_library.cpp", "-c", "-o", "library.o")
    cc("shapes.cpp", "-c", "-o", "main.o")
    cc("main.o", "library.o", "-o", "first")  # the first object's inline functions are kept
    cc("library.o", "main.o", "-o", "second")
    for env in ({}, daemon.env):
        run("./first", env=env)
        run("./second", env=env)
    expected = take_gcda()
    assert export_gcda("--strict", env=daemon.env) == (expected, "")


def test_lcov_and_gcovr_take_an_export_in_place(daemon):
    run(make_sample(), 11, env=daemon.env)
    assert export_in_place(env=daemon.env) == ""
    run("lcov", "--capture", "--directory", "build", "--output-file", "stock.info")
    ours = export_lcov(env=daemon.env)[0]
    for path, file in read_lcov(Path("stock.info").read_text()).items():
        assert {kind: ours[Path(path).name][kind] for kind in ("DA", "FNDA")} == {
            kind: file[kind] for kind in ("DA", "FNDA")
        }
    assert "sample_library.c" in run("gcovr", "--root", PROGRAMS, "build").stdout


def test_a_missing_gcno_is_named_and_can_be_given(daemon):
    run(make_sample(with_map=False), 11, env=daemon.env)
    os.mkdir("archive")
    shutil.move("build/sample.gcno", "archive")
    files, said = export_lcov(env=daemon.env)
    assert ([*files], "sample.gcno is missing" in said) == (["sample_library.c"], True)
    shmprof("export", "--format", "lcov", "-o", "out", "--strict", env=daemon.env, status=1)

    shutil.move("build/sample_library.gcno", "archive")
    assert "--binary" in error_of("export", "--format", "lcov", "-o", "out", env=daemon.env)
    files, said = export_gcda("--strict", env=daemon.env)
    assert (len(files), "-fprofile-correction" in said) == (2, True)
    series, counts = shown(env=daemon.env)
    assert (series["measure"], counts["twice"]) == ("peak", 10)

    files, said = export_lcov("--binary", "archive", env=daemon.env)
    assert (files["sample.c"]["FNDA"]["replaceable"], said) == (11, "")
    assert shown("--binary", "archive", env=daemon.env)[0]["measure"] == "calls"


@pytest.mark.parametrize("flags", [[], ["-frandom-seed=1"]], ids=["stamps", "no stamps"])
def test_a_stale_gcno_gives_no_count(daemon, flags):
    run(make_sample("--coverage", *flags, with_map=False), 11, env=daemon.env)
    program = make_sample("--coverage", "-O2", "-Dclassify=other", "-Dcollatz_steps=steps", *flags)
    error = error_of("export", "--format", "lcov", "-o", "out", env=daemon.env)
    assert "from another compilation" in error

    run(program, 4, env=daemon.env)
    assert export_lcov(env=daemon.env)[0]["sample_library.c"]["FNDA"]["steps"] == 4
    ours, said = export_gcda(env=daemon.env)
    run(program, 4)
    assert (ours, "another compilation" in said) == (take_gcda("build"), True)


@pytest.mark.parametrize("damage", ["cut", "empty", "text", "version"])
@pytest.mark.breadth
def test_a_damaged_gcno_is_named(daemon, damage):
    run(make_sample(with_map=False), env=daemon.env)
    data = Path("build/sample.gcno").read_bytes()
    versioned = data[:4] + b"*10C" + data[8:]
    damaged = {"cut": data[:-9], "empty": b"", "text": b"hello", "version": versioned}[damage]
    Path("build/sample.gcno").write_bytes(damaged)
    files, said = export_lcov(env=daemon.env)
    assert ([*files], "sample.gcno cannot be read" in said) == (["sample_library.c"], True)


def test_given_objects_that_never_ran_show_at_zero(daemon):
    run(make_sample(), env=daemon.env)
    GCC.compiler("--coverage")("plugin.c", "-c", "-o", "build/plugin.o")
    files, said = export_lcov("--binary", "build", env=daemon.env)
    assert (files["plugin.c"]["FNDA"]["plugin_work"], said) == (0, "")
    assert files["sample.c"]["FNDA"]["main"] == 1


def test_objects_that_look_alike_in_two_directories_are_not_taken_for_copies(daemon, here):
    run(make_sample(), 1, env=daemon.env)
    for name in ("one", "two"):
        Path(name).mkdir()
        Path(name, "plugin.c").write_text(f'const char *name() {{ return "{name}"; }}')
        run(GCC.cc, "--coverage", "-frandom-seed=1", "-c", "plugin.c", cwd=name)
    text = shmprof("export", "--format", "lcov", "-o", "-", "--binary", ".", env=daemon.env).stdout
    assert read_lcov(text).keys() >= {f"{here}/one/plugin.c", f"{here}/two/plugin.c"}


def test_the_gcno_of_an_object_beyond_a_linked_directory_is_found(daemon, here):
    Path("real/sources").mkdir(parents=True)
    Path("link").symlink_to("real/sources")
    Path("link/main.c").write_text("int main() { return 0; }")
    command = ["cc", "--coverage", GCC.cc, "main.c", "-o", "../main"]
    shmprof(*command, cwd="link", env={"PWD": here / "link"})
    run("real/main", env=daemon.env)
    assert export_lcov(env=daemon.env)[0]["main.c"]["FNDA"] == {"main": 1}


def test_the_gcno_of_a_build_with_a_profile_directory_is_found(daemon, here):
    program = make_sample(f"-fprofile-generate={here}/profiles", "-ftest-coverage")
    run(program, 3)
    run(program, 3, env=daemon.env)
    expected = GCC.contents(take_gcda("profiles"))
    assert export_in_place(env=daemon.env) == ""
    assert GCC.contents(take_gcda("profiles")) == expected


def test_a_format_that_cannot_hold_the_counters_names_the_one_that_can(daemon):
    run(make_sample(), env=daemon.env)
    assert "--format gcda" in error_of(
        "export", "--format", "profdata", "-o", "out", env=daemon.env
    )


def snapshot_with_path(path):

    run(make_sample(stock=True))
    (series,) = load("build/sample.gcda").series
    one = decode_gcda(Path("build/sample.gcda").read_bytes(), path)
    manifest, _ = module_of(one)
    series = replace(series, layout=manifest.layout)
    save(Snapshot.of([series], {manifest.layout.build: manifest}, [], 0.0), "snapshot")
    shutil.rmtree("build")


@pytest.mark.parametrize("path", ["../../x.gcda", "/a/../../../x.gcda", "//x.gcda", "x.gcda"])
def test_a_recorded_path_stays_in_the_output_directory(path):
    snapshot_with_path(path)
    shmprof("export", "--format", "gcda", "-o", "deep/er/out", "snapshot")
    assert [*Path().rglob("*.gcda")] == [Path("deep/er/out/x.gcda")]


def test_a_link_in_the_output_directory_is_not_followed_out_of_it():
    snapshot_with_path("/link/x.gcda")
    os.makedirs("out")
    os.symlink("..", "out/link")
    said = shmprof("export", "--format", "gcda", "-o", "out", "snapshot", status=1).stderr
    assert ("out of out" in said, os.path.exists("x.gcda")) == (True, False)


def test_a_recorded_path_cannot_name_another_kind_of_file():
    snapshot_with_path("/settings")
    assert ".gcda" in error_of("export", "--format", "gcda", "-o", "out", "snapshot")
    assert not os.path.exists("out")


def test_path_map_moves_the_files_and_a_file_is_no_output(daemon, here):
    run(make_sample(), env=daemon.env)
    options = ["--format", "gcda", "--path-map", f"{here}/build=/", "--exclude", "*library*"]
    shmprof("export", *options, "-o", "out", env=daemon.env)
    assert os.listdir("out") == ["sample.gcda"]
    assert "not one" in error_of("export", *options, "-o", "out/sample.gcda", env=daemon.env)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-4], "cut short"),
        (lambda data: data[:50], "cut short"),
        (lambda data: data[:4] + b"*39A" + data[8:], "GCC 9"),
        (lambda data: data[:32] + b"junk" + data[36:], "damaged"),
    ],
)
def test_a_damaged_stock_file_gets_one_clear_error(damage, words):
    run(make_sample(stock=True))
    Path("bad.gcda").write_bytes(damage(Path("build/sample.gcda").read_bytes()))
    error = error_of("show", "bad.gcda")
    assert ("bad.gcda" in error, words in error) == (True, True)


def test_an_object_that_was_compiled_without_the_wrapper_fails_the_link():
    GCC.compiler("--coverage", stock=True)("sample_library.c", "-c", "-o", "library.o")
    error = error_of(
        "cc", "--coverage", GCC.cc, PROGRAMS / "sample.c", "library.o", "-o", "program"
    )
    assert ("classify and 2 more" in error, os.path.exists("program")) == (True, False)


def test_where_the_link_cannot_tell_the_attach_does_and_the_stock_files_are_written(daemon, start):
    GCC.compiler("--coverage", stock=True)("plugin.c", "-c", "-o", "plugin.o")
    GCC.compiler("--coverage")("driver.c", "plugin.o", "-s", "-o", "program")
    server = start("./program", env=daemon.env | {"SHMPROF_LOG": "stderr"})
    assert server("status") == -errno.ENOEXEC
    assert "plugin.gcda lie among other data" in server.finish()[1]
    assert len(take_gcda()) == 2


def test_a_stock_binary_is_refused_by_run():
    said = shmprof("run", make_sample(stock=True), status=None).stderr
    assert "was not linked with shmprof" in said


def test_an_unknown_gcc_is_refused_at_the_link():
    Path("gcc").write_text(
        f'#!/bin/sh\n[ "$1" = -dumpversion ] && exec echo 99\nexec {GCC.cc} "$@"'
    )
    Path("gcc").chmod(0o755)
    assert "is GCC 99" in error_of("cc", "--coverage", "./gcc", PROGRAMS / "plugin.c", "-shared")


def test_an_unknown_gcc_is_refused_at_the_attach(daemon, start):
    GCC.compiler("--coverage")("driver.c", "-o", "program")
    version = Path("program-driver.gcno").read_bytes()[4:8]
    Path("program").write_bytes(Path("program").read_bytes().replace(version, b"*10C"))
    server = start("./program", env=daemon.env | {"SHMPROF_LOG": "stderr"})
    assert server("status") == -errno.EPROTONOSUPPORT
    assert "built by GCC 20" in server.finish()[1]


def test_gcc_is_recognised_under_any_name(daemon):
    Path("compile").write_text(f'#!/bin/sh\nexec {GCC.cc} "$@"')
    Path("compile").chmod(0o755)
    sources = [PROGRAMS / "sample.c", PROGRAMS / "sample_library.c"]
    shmprof("cc", "--coverage", "./compile", *sources, "-o", "program")
    run("./program", 6, env=daemon.env)
    assert daemon.calls()["collatz_steps"] == 6


@pytest.mark.wide
def test_objects_of_two_releases_of_gcc_are_refused():
    Gcc(11).compiler("--coverage")("sample_library.c", "-c", "-o", "library.o")
    GCC.compiler("--coverage")("sample.c", "library.o", "-o", "program")
    said = shmprof("run", "./program").stderr
    assert "library.gcda is from another release of GCC (11)" in said


def test_a_library_that_was_built_without_the_wrapper_is_a_named_loss(daemon):
    GCC.compiler("--coverage", stock=True)(
        "sample_library.c", "-shared", "-fPIC", "-o", "library.so"
    )
    GCC.compiler("--coverage")("sample.c", "./library.so", "-o", "program")
    run("./program", env=daemon.env)
    assert [loss.kind for loss in daemon.snapshot().losses] == ["dropped"]


def test_a_link_that_names_only_libgcov_works_with_lto(daemon):
    GCC.compiler("--coverage")("-flto", "-O2", "-c", "sample.c", "sample_library.c")
    shmprof("cc", GCC.cc, "-flto", "sample.o", "sample_library.o", "-lgcov", "-o", "program")
    run("./program", 6, env=daemon.env)
    assert daemon.calls()["collatz_steps"] == 6
