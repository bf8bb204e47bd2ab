"""Finding source files by their content."""

import os
import shutil
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from shmprof.system.texts import is_dependency
from tests.support.commands import PROGRAMS, SHMPROF, run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.projects import (
    TAX,
    calls,
    commit,
    deploy,
    git,
    lcov_in,
    main_of,
    make_releases,
    report_in,
)
from tests.support.python import write

GCC = Gcc(MAIN_GCC).cc
COMPILERS = pytest.mark.parametrize("compiler", [CLANG, GCC])


def pages_in(directory):
    return [path.read_text() for path in Path(directory).glob("source-*.html")]


@COMPILERS
def test_two_shards_and_a_clone_give_each_file_once_with_no_tool(daemon, compiler, here):
    make_releases("origin", 1)
    deploy("origin", "v1", "shard-a/work", daemon, compiler)
    deploy("origin", "v1", "shard-b", daemon, compiler, f"-ffile-prefix-map={here}/shard-b=/src")
    shmprof("snapshot", "-o", "counts", env=daemon.env)
    git("clone", "-q", "origin", "clone", cwd=".")
    words = ["env", "PATH=/nowhere", SHMPROF, "report", "--html", here / "site", "../counts"]
    assert "warning" not in run(*words, cwd="clone").stdout
    assert ["kept" in page or "tax" in page for page in pages_in("site")] == [True, True]
    assert not any('"loss"' in page or '"text":null' in page for page in pages_in("site"))
    files, said = lcov_in("clone", "--strict", "../counts")
    assert (list(files), calls(files["lib/tax.c"]), said) == (
        ["lib/tax.c", "src/main.c"],
        {"tax": 2},
        "",
    )
    assert lcov_in(".", "counts", "--root", "clone")[0].keys() == {f"clone/{one}" for one in files}

    files, said = lcov_in(".", "--strict", "counts")
    assert ([calls(file).get("tax") for file in files.values()], "not found" in said) == (
        [2, None],
        True,
    )


def test_paths_are_relative_to_the_checkout_whatever_else_was_measured(daemon, here):
    make_releases("origin", 1)
    deploy("origin", "v1", "build", daemon, CLANG)
    write("other/src/main.c", "int tax(int);\nint main(void) { return tax(0); }\n")
    write("other/src/more.c", "int more(void) { return 1; }\n")
    write("other/lib/tax.c", TAX)
    sources = ["src/main.c", "src/more.c", "lib/tax.c"]
    shmprof("cc", "--coverage", CLANG, *sources, "-o", "other", cwd="other")
    run("other/other", env=daemon.env)
    xml = shmprof("export", "--format", "cobertura", "-o", "-", cwd="origin/src", env=daemon.env)
    top = ElementTree.fromstring(xml.stdout)
    assert top.findtext("sources/source") == str(here / "origin")
    assert {one.get("filename") for one in top.iter("class")} == {
        *("src/main.c", "lib/tax.c"),
        *(f"{here}/other/src/{name}" for name in ("main.c", "more.c")),
    }


def test_an_edited_source_is_shown_from_git_or_not_at_all(daemon):
    make_releases("origin", 1)
    write("origin/lib/tax.c", "/* never committed */\n" + TAX)
    shmprof("cc", "--coverage", CLANG, "src/main.c", "lib/tax.c", "-o", "../server", cwd="origin")
    for name in ("src/main.c", "lib/tax.c"):
        write(f"origin/{name}", "/* edited later */\n" * 9 + Path("origin", name).read_text())
    run("./server", env=daemon.env)
    said = shmprof("report", "--html", "../site", cwd="origin", env=daemon.env).stdout
    assert "changed after the build" in said
    with_text, without = sorted(pages_in("site"), key=lambda page: "is not shown" in page)
    assert ("turn++" in with_text, "is not shown" in without) == (True, True)
    assert not any("edited later" in page or "never committed" in page for page in pages_in("site"))


def test_a_checkout_with_other_line_ends_is_the_same_text(daemon):
    make_releases("origin", 1)
    deploy("origin", "v1", "build", daemon, CLANG)
    git("-c", "core.autocrlf=true", "clone", "-q", "origin", "clone", cwd=".")
    assert b"\r\n" in Path("clone/lib/tax.c").read_bytes()
    files, said = lcov_in("clone", env=daemon.env)
    assert (list(files), said) == (["lib/tax.c", "src/main.c"], "")


@COMPILERS
def test_a_file_is_one_file_through_links_and_dots(daemon, compiler, here):
    write("project/src/main.c", main_of(1) + TAX)
    Path("project/build").mkdir()
    Path("link").symlink_to("project/build")
    Path("alias").symlink_to("project/src")
    words = ["cc", "--coverage", compiler]
    shmprof(*words, "../src/main.c", "-o", "one", cwd="link", env={"PWD": here / "link"})
    shmprof(*words, here / "alias/main.c", "-o", "two")
    run("link/one", env=daemon.env)
    run("./two", env=daemon.env)
    files, said = lcov_in(".", env=daemon.env)
    assert (list(files), calls(files["project/src/main.c"])["main"], said) == (
        ["project/src/main.c"],
        2,
        "",
    )


def test_an_installed_package_is_found_in_a_checkout_with_another_layout(daemon, here):
    package = {"__init__.py": "", "views.py": "def home():\n    pass\n", "unused.py": "a = 1\n"}
    package["__main__.py"] = "from shop import views\nviews.home()\n"
    commit("origin", {f"src/shop/{name}": text for name, text in package.items()}, "v1")
    shutil.copytree("origin/src/shop", "site-packages/shop")
    command = ["--python", "--source", "site-packages/shop", "--", sys.executable, "-m", "shop"]
    shmprof("run", *command, env=daemon.env | {"PYTHONPATH": here / "site-packages"})
    shutil.rmtree("site-packages")
    files, said = lcov_in("origin", "--strict", env=daemon.env)
    assert (files.keys(), said) == ({f"src/shop/{name}" for name in package}, "")
    assert (files["src/shop/views.py"]["DA"], files["src/shop/unused.py"]["DA"]) == (
        {1: 1, 2: 1},
        {1: 0},
    )


def test_python_in_a_zip_and_behind_a_link_is_reported_once(daemon, here):
    with zipfile.ZipFile("app.zip", "w") as archive:
        archive.writestr("zipped.py", '"""Text."""\nif len("a"):\n    value = 1\n')
    write("code/main.py", "import linked, zipped\n")
    for name in ("linked.py", "idle.py"):
        Path("code", name).symlink_to(write(f"outside/{name}", "value = 1\n").absolute())
    command = ["--python", "--branch", "--source", "code", "--source", "app.zip", "--"]
    env = daemon.env | {"PYTHONPATH": here / "app.zip"}
    shmprof("run", *command, sys.executable, "code/main.py", env=env)
    files, said = lcov_in(".", "--strict", env=daemon.env)
    assert {os.path.basename(path): file["DA"] for path, file in files.items()} == {
        "zipped.py": {2: 1, 3: 1},
        "main.py": {1: 1},
        "linked.py": {1: 1},
        "idle.py": {1: 0},
    }
    assert (len(files), len(files["app.zip/zipped.py"]["BRDA"]), said) == (4, 2, "")


def test_only_a_toolchains_own_directories_are_dependencies():
    assert not any(map(is_dependency, ["/p/crates/registry/src/lib.rs", "/p/lib/gcc/x.c"]))
    theirs = ["/h/.cargo/registry/src/index-1949cf8c6b5b557f/a/lib.rs", "/usr/include/stdio.h"]
    assert all(map(is_dependency, [*theirs, "/usr/lib/gcc/x86_64-linux-gnu/12/include/a.h"]))


def test_a_glob_or_a_path_map_that_matches_nothing_is_a_warning(daemon, build):
    run(build.driver(), "pid", env=daemon.env)
    options = [
        "--include",
        "*.c",
        "--include",
        "*.rs",
        "--exclude",
        "vendor",
        "--path-map",
        "/x=/y",
    ]
    assert report_in(".", *options, env=daemon.env)["notes"] == [
        "--include *.rs matches no source file",
        "--exclude vendor matches no source file",
        "--path-map /x=/y matches no recorded path",
    ]


def test_no_line_lies_past_the_end_of_an_included_file(daemon):
    write("body.h", "total += argc;\nif (argc > 5) return 1; NOTHING()\n")
    text = (
        '#define NOTHING()\nint main(int argc, char **argv) {\nint total = -1;\n#include "body.h"\n'
    )
    shmprof("cc", "--coverage", CLANG, write("main.c", text + "return total;\n}\n"))
    run("./a.out", env=daemon.env)
    assert lcov_in(".", env=daemon.env)[0]["body.h"]["DA"].keys() == {1, 2}


def test_counts_of_one_file_from_two_compilers_come_with_a_warning(daemon, build):
    for compiler in (CLANG, GCC):
        run(build.driver(compiler=compiler), "work 2", env=daemon.env)
    files, said = lcov_in(PROGRAMS, env=daemon.env)
    assert ("different compilers" in said, files["driver.c"]["FNDA"]["handler"]) == (True, 4)


def test_a_destructor_is_one_method_in_cobertura(daemon):
    text = "struct A { virtual ~A() {} };\nint main() { A a; delete new A; }\n"
    shmprof("cc", "--coverage", Gcc(MAIN_GCC).tool("g++"), write("main.cpp", text))
    run("./a.out", env=daemon.env)
    xml = shmprof("export", "--format", "cobertura", "-o", "-", env=daemon.env).stdout
    names = [one.get("name") for one in ElementTree.fromstring(xml).iter("method")]
    total = report_in(".", env=daemon.env)["total"]["functions"]["found"]
    assert (sorted(names), total) == (["A::~A()", "main"], 2)
