"""`report`, `sql` and `window list --ran` agree on which functions are the same."""

import json
import sys
from pathlib import Path

import pytest

from shmprof.fleet import catalogues
from shmprof.languages.llvm.maps import Map
from shmprof.protocol.errors import MalformedError
from tests.support.commands import run, shmprof
from tests.support.compilers import CLANG
from tests.support.fleet import objects_in, push
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.release import old_shmprof

# In each program, the release is in place of RELEASE, and a later one has more lines at TOP.
PYTHON = {
    "app.py": "from shop import views\nfrom shop.blog import views as blog\nviews.home()\n"
    "views.Cart().size\nif RELEASE == 1: blog.early()\n",
    "shop/__init__.py": "",
    "shop/views.py": "TOP\ndef home(): pass\nclass Cart:\n    @property\n    def size(self): pass\n"
    "    @size.setter\n    def size(self, value): pass\n",
    "shop/blog/__init__.py": "",
    "shop/blog/views.py": "TOP\ndef home(): pass\ndef early(): pass\n",
}
C = {
    "main.c": "void shop(int), blog(int);\nint main(void) { shop(1); blog(RELEASE); }\n",
    "util.h": "static inline void shared(void) {}\nstatic inline void spare(void) {}\n",
    "shop/views.c": 'TOP\n#include "../util.h"\nstatic void home(void) {}\n'
    "void shop(int n) { home(); shared(); }\n",
    "blog/OTHER.c": 'TOP\n#include "../util.h"\nstatic void home(void) {}\nvoid early(void) {}\n'
    "void blog(int n) { if (n == 1) early(); if (n == 9) home(), shared(); }\n",
}
CPP = {
    "lib/kit.hpp": "TOP\ntemplate <class T> T twice(T x) { return x + x; }\n"
    "template <class T> T idle(T x) { return x; }\ninline void spare() {}\n",
    "main.cpp": 'TOP\n#include <vector>\n#include "lib/kit.hpp"\nvoid f(int) {}\n'
    "void f(double) {}\nvoid early() {}\nstruct Thing { virtual ~Thing() {} } thing;\n"
    "int main(int n, char **) {\n    std::vector<int> v;\n    f(twice(1));\n"
    "    if (RELEASE == 1) early();\n"
    "    if (n == 9) twice(1.0), idle(1), idle('c'), v.push_back(1);\n}\n",
}
RUST = {
    "Cargo.toml": '[package]\nname = "app"\nversion = "RELEASE.0.0"\nedition = "2021"\n',
    "src/main.rs": "TOP\n#![allow(dead_code)]\nmod blog;\nfn home() {}\nfn twice<T>(_: T) {}\n"
    "fn spare<T>(_: T) {}\nfn main() {\n    home();\n    twice(1u8);\n"
    "    if std::env::args().count() == 9 { twice(1u16); blog::home() }\n    CALL\n}\n",
    "src/blog.rs": "TOP\npub fn home() {}\npub fn early<T>(_: T) {}\n",
}


PROGRAMS = {"python": PYTHON, "rust": RUST, "g++": CPP, "clang++": CPP}


def deploy(daemon, kind, release, command=shmprof):
    """
    Build and run a release in a directory of its own. Clang gives one symbol to static functions of
    one name in files of one base name, so only the kind `clash` has those for it.
    """
    top, other = Path(f"releases/{release}").absolute(), "posts" if kind == "clang" else "views"
    files = PROGRAMS.get(kind, C)
    files = {name.replace("OTHER", other): text for name, text in files.items()}
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        own = text.replace("TOP\n", "\n" * 10 * (release - 1)).replace("RELEASE", str(release))
        (top / name).write_text(own.replace("CALL", "blog::early(1u8);" * (release == 1)))
    env = daemon.env | {"SHMPROF_LABELS": f"release={release}"}
    if kind == "python":
        command("run", "--python", "--", sys.executable, top / "app.py", env=env)
    elif kind == "rust":
        run("git", "init", top)
        command("cargo", "--coverage", "run", "--offline", cwd=top, env=env)
    else:
        compiler = Gcc(MAIN_GCC).tool(kind) if kind in ("gcc", "g++") else CLANG
        compiler = compiler.replace("clang", "clang++") if kind == "clang++" else compiler
        sources = [name for name in files if name.endswith((".c", ".cpp"))]
        if kind == "gcc":  # in one command, both views.c would write the same .gcno file
            for name in sources:
                command("cc", "--coverage", compiler, "-c", name, "-o", f"{name}.o", cwd=top)
            sources = [f"{name}.o" for name in sources]
        command("cc", "--coverage", compiler, *sources, "-o", "app", cwd=top)
        run(top / "app", env=env)


def reported(daemon):
    found = json.loads(shmprof("report", "--never-run", "--json", env=daemon.env).stdout)
    return sorted(
        (one["path"].partition("/releases/2/")[2], one["line"], one["name"].partition("@")[0])
        for one in found["functions"]
    )


def listed(rows):
    return sorted((path, line, title) for title, _, path, line, _ in rows)


def wide(*values):
    return pytest.param(*values, marks=pytest.mark.wide, id=values[0])


@pytest.mark.parametrize(
    ("kind", "unused"),
    [
        pytest.param(
            "python",
            [("shop/blog/views.py", 11, "home"), ("shop/views.py", 16, "Cart.size")],
            id="python",
        ),
        wide("clang", [("blog/posts.c", 12, "home"), ("util.h", 2, "spare")]),
        wide("clash", [("util.h", 2, "spare")]),
        wide("gcc", [("blog/views.c", 12, "home")]),
        wide("g++", [("lib/kit.hpp", 12, "char idle<char>(char)"), ("main.cpp", 14, "f(double)")]),
        wide(
            "clang++",
            [
                ("lib/kit.hpp", 12, "char idle<char>(char)"),
                ("lib/kit.hpp", 13, "spare()"),
                ("main.cpp", 14, "f(double)"),
            ],
        ),
        wide(
            "rust", [("src/blog.rs", 11, "app::blog::home"), ("src/main.rs", 15, "app::spare::<_>")]
        ),
    ],
)
def test_sql_and_report_list_the_same_over_two_releases(daemon, ask, kind, unused):
    for release in (1, 2):
        deploy(daemon, kind, release)
        push(daemon)
    assert listed(ask("never-run")) == reported(daemon) == unused
    changes = ask("changed", "--old", 1, "--new", 2)
    ((title, _, change, *_),) = [row for row in changes if row[2] not in ("hotter", "colder")]
    assert ("early" in title, change) == (True, "stopped")


@pytest.mark.wide
def test_a_window_of_python_tells_namesakes_apart(daemon):
    shmprof("window", "start", "all", env=daemon.env)
    deploy(daemon, "python", 1)
    found = shmprof("window", "list", "--json", "--ran", "home", "--ran", "early", env=daemon.env)
    assert json.loads(found.stdout)["windows"][0]["ran"] == {"shop/views.py:home": 1, "early": 1}
    assert found.stderr == ""
    found = shmprof("window", "list", "--ran", "blog/views.py:home", env=daemon.env)
    assert found.stdout == "It ran in no window.\n"


@pytest.mark.wide
def test_a_window_is_found_by_a_template_and_by_a_function_with_no_counters(daemon):
    shmprof("window", "start", "all", env=daemon.env)
    deploy(daemon, "clang++", 1)
    found = shmprof("window", "list", "--json", "--ran", "kit.hpp:twice", env=daemon.env)
    assert json.loads(found.stdout)["windows"][0]["ran"] == {"int twice<int>(int)": 1}
    assert "no window" in shmprof("window", "list", "--ran", "spare", env=daemon.env).stdout


def test_namesakes_in_two_files_are_told_apart_and_releases_are_joined(daemon, ask):
    def ran(glob):
        found = shmprof("window", "list", "--json", "--ran", glob, env=daemon.env).stdout
        return {one["name"]: one["ran"] for one in json.loads(found)["windows"]}

    shmprof("window", "start", "all", env=daemon.env)
    for release in (1, 2):
        deploy(daemon, "gcc", release)
    assert ran("blog/views.c:home") == {}
    assert ran("home") == {"all": {"shop/views.c:home": 2}}
    assert ran("sh*/views.c:*") == {"all": {"views.c:home": 2, "shop": 2}}
    deploy(daemon, "gcc", 9)
    assert ran("home") == {"all": {"shop/views.c:home": 3, "blog/views.c:home": 1}}
    push(daemon)
    assert [row[:5] for row in ask("hottest", "--details") if row[0] == "home"] == [
        ["home", "views.c", "calls", 3, "shop/views.c"],
        ["home", "views.c", "calls", 1, "blog/views.c"],
    ]


@pytest.mark.wide
def test_two_programs_of_one_tree_that_disagree_on_its_top_share_what_ran(daemon, ask):
    for name, text in {
        "src/kit.c": "void served(void) {}\nvoid tested(void) {}\nvoid dead(void) {}\n",
        "src/main.c": "void served(void);\nint main(void) { served(); }\n",
        "tests/check.c": "void tested(void);\nint main(void) { tested(); }\n",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    for main in ("src/main.c", "tests/check.c"):
        shmprof("cc", "--coverage", CLANG, main, "src/kit.c", "-o", Path(main).stem)
        run(f"./{Path(main).stem}", env=daemon.env)
    push(daemon)
    assert ask("never-run") == [["dead", "", "src/kit.c", 3, None]]


@pytest.mark.wide
@pytest.mark.parametrize(
    ("kind", "unused"),
    [
        ("python", []),
        ("clang", [("blog/posts.c", 12, "home"), ("util.h", 2, "spare")]),
        ("gcc", []),
        ("g++", [("lib/kit.hpp", 12, "char idle<char>(char)"), ("main.cpp", 14, "f(double)")]),
        ("rust", [("src/blog.rs", 11, "app::blog::home"), ("src/main.rs", 15, "app::spare::<_>")]),
    ],
)
def test_a_store_that_both_releases_of_shmprof_have_filled(daemon, ask, kind, unused):
    """Where the old rows cannot tell two namesakes apart, both count as having run."""
    deploy(daemon, kind, 1, old_shmprof)
    old_shmprof("push", "--to", "store", env=daemon.env)
    assert ask("hottest") == ask("hottest", command=old_shmprof)
    before = ask("never-run", command=old_shmprof)
    instances = [["app::twice::<u16>", ""]]  # of a generic function that ran
    assert [row[:2] for row in ask("never-run")] == [one for one in before if one not in instances]

    deploy(daemon, kind, 2)
    push(daemon)
    assert listed(ask("never-run", "--new", 2)) == unused
    assert ask("hottest") == ask("hottest", command=old_shmprof)
    changes = ["changed", "--old", 1, "--new", 2]
    assert [row[:6] for row in ask(*changes)] == ask(*changes, command=old_shmprof)
    assert "spare" not in str(ask("never-run", command=old_shmprof))


@pytest.mark.wide
def test_one_build_that_both_releases_have_pushed_has_two_catalogues_that_add_up(daemon, ask):
    deploy(daemon, "clang", 2)
    old_shmprof("push", "--to", "store", env=daemon.env)
    run("releases/2/app", env=daemon.env)
    push(daemon)
    assert len(objects_in(kind="functions")) == 2
    assert {row[3] for row in ask("hottest")} == {2}
    assert listed(ask("never-run")) == reported(daemon)


def test_a_map_is_read_once_for_a_store_and_a_damaged_one_stops_no_push(
    daemon, build, ask, monkeypatch, caplog
):
    def refuse(_):
        raise MalformedError("its map is damaged")

    monkeypatch.setattr(Map, "decode", refuse)
    for _ in range(2):
        run(build.driver(), "work 7", env=daemon.env)
        push(daemon)
    (warning,) = (one for one in caplog.records if one.name == catalogues.__name__)
    assert "no project paths: its map is damaged" in warning.message
    assert ["handler", "", "calls", 14, ""] in [row[:5] for row in ask("hottest", "--details")]
