"""A project's own settings, and the exclusion markers in its text."""

import os
from pathlib import Path

import pytest

from shmprof.cli.settings import with_settings
from shmprof.formats.lines import PathRules
from shmprof.mapping.rules import PathFilter
from shmprof.protocol.errors import ShmprofError
from tests.support.commands import ROOT, error_of, run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.projects import deploy, lcov_in, make_releases
from tests.support.python import write
from tests.support.stock import read_lcov

MARKED = """\
int gone(void) { // GCOVR_EXCL_FUNCTION
    return 1;
}
int main(int argc, char **argv) {
    if (argc > 5) return 1; // LCOV_EXCL_LINE
    if (argc > 6) // LCOV_EXCL_BR_LINE
        return 2;
    // GCOVR_EXCL_START
    if (argc > 7)
        return 3;
    // GCOVR_EXCL_STOP
    // LCOV_EXCL_BR_START
    if (argc > 8)
        return 4;
    // LCOV_EXCL_BR_STOP
    if (argc > 9)
        return gone();
    return 0;
}
"""


def test_markers_leave_out_what_gcovr_leaves_out_unless_they_are_turned_off(daemon):
    gcc = Gcc(MAIN_GCC)
    shmprof("cc", "--coverage", gcc.cc, write("main.c", MARKED.replace("_FUNCTION", "_NOT")))
    run("./a.out")
    run("./a.out", env=daemon.env)
    rows = run("gcovr", "--gcov-executable", gcc.tool("gcov"), "--csv").stdout.splitlines()
    _, lines, _, _, branches, *_ = rows[1].split(",")
    ours = lcov_in(".", env=daemon.env)[0]["main.c"]
    assert (len(ours["DA"]), {line for line, _, _ in ours["BRDA"]}) == (int(lines), {16})
    assert len(ours["BRDA"]) <= int(branches)  # an older gcovr knows no markers for branches
    every = lcov_in(".", "--no-markers", env=daemon.env)[0]["main.c"]
    assert every["DA"].keys() - ours["DA"].keys() == {5, 9, 10}
    assert len(every["BRDA"]) == 10


def test_a_function_can_be_left_out_and_an_open_section_is_a_warning(daemon):
    shmprof("cc", "--coverage", CLANG, write("main.c", MARKED + "// LCOV_EXCL_START\n"))
    run("./a.out", env=daemon.env)
    files, said = lcov_in(".", env=daemon.env)
    assert (min(files["main.c"]["DA"]), list(files["main.c"]["FNDA"])) == (4, ["main"])
    assert "main.c:20" in said


def test_settings_are_defaults_for_reports_from_any_directory_of_the_checkout(daemon):
    make_releases("lib/origin", 2)  # a glob of the project never fits a directory above it
    deploy("lib/origin", "v2", "build", daemon, CLANG)
    write("lib/origin/pyproject.toml", '[tool.shmprof]\nexclude = ["lib"]\nfail-under = 99\n')
    options = {"cwd": "lib/origin/src", "env": daemon.env}
    text = shmprof("export", "--format", "lcov", "-o", "-", **options).stdout
    assert list(map(os.path.basename, read_lcov(text))) == ["main.c"]
    assert "asks for 99%" in shmprof("report", status=1, **options).stderr
    assert "tax.c" in shmprof("report", "--exclude", "src", **options).stdout
    shmprof("report", "--fail-under", "0", **options)
    write("lib/origin/shmprof.toml", "fail_under = 101\n")
    assert "shmprof.toml: fail-under must be" in error_of("report", **options)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_as_editors_save_them_are_read(encoding, here):
    Path("shmprof.toml").write_bytes('include = "src"\r\nmarkers = false\r\n'.encode(encoding))
    rules, _ = with_settings(PathRules())
    kept = [rules.keeps(f"{here}/{name}") for name in ("src/a.c", "b/src/a.c", "a.c")]
    assert (kept, rules.markers) == ([True, True, False], False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("exclud = []", "exclud is not a setting"),
        ("exclude = [1]", "list of globs"),
        ("markers = 1", "true or false"),
        ("exclude = [", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(text, words):
    write("shmprof.toml", text)
    with pytest.raises(ShmprofError, match=words):
        with_settings(PathRules())


def test_a_daemons_config_of_the_same_name_is_no_fault():
    text = (ROOT / "deploy/shmprof.toml").read_text()
    write("shmprof.toml", 'backing = "file"\n' * ("\nbacking" not in text) + text)
    assert with_settings(PathRules()) == (PathRules([], [], markers=True, conventions=True), 0)


def test_the_nearest_settings_are_taken_and_bring_in_no_dependency(here, monkeypatch):
    Path(".git").mkdir()
    write("shmprof.toml", "fail-under = 10\n")
    write("service/pyproject.toml", '[tool.shmprof]\nfail-under = 20\ninclude = ["src", "gone"]\n')
    Path("service/src").mkdir()
    assert with_settings(PathRules())[1] == 10
    monkeypatch.chdir("service/src")
    rules, fail_under = with_settings(PathRules())
    assert (fail_under, with_settings(PathRules(root=here))[1]) == (20, 10)
    chosen, top = PathFilter(rules), f"{here}/service"
    crate = f"{top}/.cargo/registry/src/index-1949cf8c6b5b557f/a/src/lib.rs"
    assert [chosen.keeps(path, path) for path in (f"{top}/src/lib.rs", crate)] == [True, False]
    assert list(chosen.cautions()) == ['the setting include = "gone" matches no source file']
