"""Counts of several releases, read in a checkout when no binary is left."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from shmprof.formats.export import to_lines
from shmprof.formats.lines import PathRules
from shmprof.protocol.source import Selector
from tests.support.commands import error_of, run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.projects import (
    TAX,
    calls,
    commit,
    deploy,
    git,
    lcov_in,
    line_of,
    main_of,
    make_releases,
    report_in,
)
from tests.support.python import write

GCC = Gcc(MAIN_GCC).cc
COMPILERS = pytest.mark.parametrize("compiler", [CLANG, GCC])


def read(snapshot, tag=None, **rules):
    """By each file's name in the checkout."""
    selector = Selector(labels=(("release", tag),) if tag else ())
    files, remarks = to_lines(snapshot.select(selector), rules=PathRules(root="origin", **rules))
    return {files.name_of(path): file for path, file in files.items()}, remarks


def calls_in(file):
    return {name.rpartition(":")[2]: count for (_, name), count in file.functions.items()}


@COMPILERS
def test_three_releases_over_each_other_are_each_shown_on_their_own_text(daemon, compiler):
    make_releases("origin", 3)
    for tag in ("v1", "v2", "v3"):
        deploy("origin", tag, "build", daemon, compiler)
    snapshot = daemon.snapshot()
    for number in (1, 2, 3):
        text, tag = main_of(number), f"v{number}"
        for files, remarks in (read(snapshot, tag), read(snapshot, revision=tag)):
            main = files["src/main.c"]
            assert (main.text.decode(), calls_in(main)["kept"], remarks.gaps) == (text, number, [])
            assert main.lines[line_of(text, "kept(tax")] == number
            assert len(main.functions) == 2 + number
        assert any("changed after the build" in one for one in read(snapshot, tag)[1].notes) == (
            number < 3
        )

    files, remarks = read(snapshot)
    assert (calls_in(files["src/main.c"])["kept"], calls_in(files["lib/tax.c"])) == (3, {"tax": 6})
    (note,) = remarks.notes
    assert "src/main.c ran in build" in note
    assert "and 1 more" in note

    main = read(snapshot, all_releases=True)[0]["src/main.c"]
    assert calls_in(main) == {"kept": 6, "edited": 3, "main": 1, "added_2": 0, "added_3": 0}
    line = line_of(main_of(3), "value > 100")
    assert (main.lines[line], main.lines[line + 1], main.lines[line + 2]) == (6, 0, 6)
    assert sorted(count for key, count in main.branches.items() if key[0] == line) == [0, 6]

    git("checkout", "-q", "v2", cwd="origin")
    assert calls_in(read(snapshot)[0]["src/main.c"])["kept"] == 2


@COMPILERS
def test_two_binaries_without_maps_never_add_by_line_number(daemon, compiler):
    for number in (1, 2):
        write("main.c", main_of(number) + TAX)
        shmprof("cc", "--coverage", "--no-map", compiler, "main.c", "-o", "server")
        run("./server", env=daemon.env)
        Path(f"archive/{number}").mkdir(parents=True)
        for path in Path().glob("server*"):
            shutil.move(path, f"archive/{number}")
    files, said = lcov_in(".", "--binary", "archive", "--strict", env=daemon.env)
    assert calls(files["main.c"]) == {"added_2": 0, "kept": 2, "edited": 2, "main": 1, "tax": 2}
    assert "left aside" in said


def test_a_file_that_a_release_has_dropped_leaves_the_report(daemon):
    make_releases("origin", 1)
    commit("origin", {"lib/tax.c": None, "lib/duty.c": TAX, "src/main.c": main_of(2)}, "v2")
    for tag in ("v1", "v2"):
        deploy("origin", tag, f"build-{tag}", daemon, CLANG)
    snapshot = daemon.snapshot()
    assert list(read(snapshot)[0]) == ["lib/duty.c", "src/main.c"]
    for files, _ in (read(snapshot, revision="v1"), read(snapshot, "v1")):
        assert (list(files), files["lib/tax.c"].text.decode()) == (["lib/tax.c", "src/main.c"], TAX)

    commit("origin", {"src/main.c": main_of(3)}, "v3")
    files, remarks = read(snapshot, revision="v3")
    assert (list(files), "that v3 has for" in remarks.gaps[0]) == (["lib/duty.c"], True)
    for revision, words in (("nothing", "no revision"), ("--output=x", "no revision")):
        assert words in error_of("report", f"--revision={revision}", cwd="origin", env=daemon.env)
    assert "needs a git checkout" in error_of("report", "--revision", "v1", env=daemon.env)


def test_python_releases_join_across_directories_and_keep_their_own_text(daemon):
    views = "def home():\n    return {}\n\ndef cart():\n    return 0\n"
    for number, call in ((4, "views.home(); util.helper()"), (5, "views.cart()")):
        files = {"shop/views.py": "#\n" * number + views.format(number), "shop/__init__.py": ""}
        files |= {"shop/util.py": "def helper():\n    pass\n", "shop/unused.py": "value = 1\n"}
        commit(
            "origin", files | {"run.py": f"from shop import util, views\n{call}\n"}, f"v{number}"
        )
        top = Path(f"releases/{number}").absolute()
        shutil.copytree("origin", top, ignore=shutil.ignore_patterns(".git"))
        options = ["--python", "--source", top, "--name", "shop", "--label", f"release=v{number}"]
        shmprof("run", *options, "--", sys.executable, top / "run.py", env=daemon.env)
    shutil.rmtree("releases/4")
    for directory in (".", "origin"):
        listed = report_in(directory, "--never-run", "--strict", env=daemon.env)
        assert (listed["functions"], len(listed["files"])) == ([], 5)
    shutil.rmtree("releases")
    snapshot = daemon.snapshot()
    files, remarks = read(snapshot)
    assert (calls_in(files["shop/views.py"]), remarks.gaps) == ({"home": 0, "cart": 1}, [])
    assert (calls_in(files["shop/util.py"]), files["shop/unused.py"].lines) == (
        {"helper": 1},
        {1: 0},
    )
    for files, remarks in (read(snapshot, "v4"), read(snapshot, revision="v4")):
        assert (files["shop/views.py"].lines, remarks.gaps) == ({5: 1, 6: 1, 8: 1, 9: 0}, [])
    assert calls_in(read(snapshot, all_releases=True)[0]["shop/views.py"]) == {"home": 0, "cart": 1}


def test_many_builds_are_shown_newest_first_with_one_line_about_the_rest(daemon):
    for number in range(6):
        write("conftest.c", f"int main(void) {{ return 0; }} /* {number} */\n")
        shmprof("cc", "--coverage", CLANG, "conftest.c", "-o", "conftest")
        run("./conftest", env=daemon.env)
    os.unlink("conftest")
    series = json.loads(shmprof("show", "--json", env=daemon.env).stdout)["series"]
    builds = [one["build"][:12] for one in sorted(series, key=lambda one: -one["since"])]
    lines = shmprof("show", env=daemon.env).stdout.splitlines()
    assert [build for line in lines for build in builds if build in line] == builds[:4]
    assert sum(line.startswith("ran from 20") and " to 20" in line for line in lines) == 3
    assert "3 older builds" in lines[-2]
    (line,) = lcov_in(".", "--strict", env=daemon.env)[1].splitlines()
    assert f"{builds[1]} of conftest" in line
    assert "and 4 more" in line


@COMPILERS
def test_a_pgo_build_of_the_same_name_is_a_note(daemon, compiler):
    write("main.c", main_of(2) + TAX)
    for words in (["--coverage", compiler], [compiler, "-fprofile-generate"]):
        shmprof("cc", *words, "main.c", "-o", "server")
        run("./server", env=daemon.env)
    listed = report_in(".", "--never-run", "--strict", env=daemon.env)
    assert [one["name"] for one in listed["functions"]] == ["added_2"]
    assert "built for PGO" in listed["notes"][0]
