"""Go in reports, windows, answers and tables."""

import json
import shutil
import time
import zipfile
from pathlib import Path

import pytest

from tests.support.commands import run, shmprof
from tests.support.fleet import duckdb_rows
from tests.support.go import Go, copy_program, cover_directory, exported
from tests.support.projects import calls, commit, git, lcov_in, line_of
from tests.support.python import write


@pytest.fixture
def project(here):
    commit(copy_program(here / "project"), {}, "v1")
    return here / "project"


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_lines_are_those_with_code_in_any_clone(go, project, daemon, here):
    go.ours("build", "-o", here / "server", cwd=project)
    run(here / "server", input="work 7\n", env=daemon.env)
    git("clone", "-q", project, "clone", cwd=here)
    shutil.rmtree(project)
    (here / "server").unlink()
    files, said = lcov_in("clone", "--strict", env=daemon.env)
    assert (sorted(files), said) == (["early/early.go", "main.go", "shop/shop.go"], "")
    shop, text = files["shop/shop.go"], Path("clone/shop/shop.go").read_text()
    expected = {"func price": 8, "== 0 {": 8, "return 30": 4, "else if": 4, "return 10": 2}
    expected |= {"return 2": 2, "-amount": 0, "not a comment": 4, "func nothing": 1}
    expected |= dict.fromkeys(["Every third", "The rest", "are cheap", "var opening", "default:"])
    assert {words: shop["DA"].get(line_of(text, words)) for words in expected} == expected
    assert calls(shop) == {
        f"shop.func@{line_of(text, 'var discount')}": 3,
        "shop.Basket.Add": 3,
        "shop.Stack.Push": 4,
        "shop.price": 8,
        "shop.refund": 0,
        "shop.nothing": 1,
        "shop.Work": 1,
        "shop.Loop": 0,
    }
    shmprof("report", "--html", here / "html", cwd="clone", env=daemon.env)
    assert any("Every third item" in one.read_text() for one in Path("html").rglob("*.html"))


@pytest.mark.wide
def test_a_profile_has_the_checkouts_version_of_each_file(project, daemon, here):
    go, shop = Go(), project / "shop/shop.go"
    for turns in 1, 10:
        go.ours("build", "-o", here / "server", cwd=project)
        run(here / "server", input=f"work {turns}\n", env=daemon.env)
        edit(shop, "package shop\n", "package shop\n\n")
    git("checkout", ".", cwd=project)
    go.stock("build", "-covermode=atomic", "-o", here / "stock", cwd=project)
    run(here / "stock", input="work 1\n", env=cover_directory("counts"))
    command = ["export", "--format", "coverprofile", "-o", "-", "--include", "shop/*"]
    result = shmprof(*command, cwd=project, env=daemon.env)
    expected = [line for line in go.profile_in("counts").splitlines() if "/shop/" in line]
    assert result.stdout.splitlines()[1:] == expected
    assert "another version of example.com/driver/shop/shop.go" in result.stderr


def test_a_change_is_judged_by_its_lines(project, daemon, here):
    edit(project / "shop/shop.go", "return 30", "return 31")
    edit(project / "shop/shop.go", "return -amount", "// Why not.\n\treturn 0 - amount")
    edit(project / "shop/shop_test.go", "Work(3)", "Work(4)")
    write(project / "shop/kinds.go", "package shop\n\ntype Kind struct {\n\tAct func() int\n}\n")
    write(project / "unused/unused.go", "package unused\n\nfunc F() int {\n\treturn 1\n}\n")
    Go().ours("build", "-o", here / "server", cwd=project)
    run(here / "server", input="work 1\n", env=daemon.env)
    command = ["report", "--diff", "v1", "--json"]
    answer = json.loads(shmprof(*command, cwd=project, env=daemon.env, status=None).stdout)
    files = {Path(one["path"]).name: one for one in answer["diff"]["files"]}
    assert {name: one["status"] for name, one in files.items()} == {
        "shop.go": "measured",
        "shop_test.go": "no-code",
        "kinds.go": "no-code",
        "unused.go": "not-loaded",
    }
    assert (files["shop.go"]["lines"]["hit"], files["shop.go"]["lines"]["found"]) == (1, 2)


AWKWARD = """package main

type Stack[T any] struct{}
type Queue[K, V any] struct{}

func (s *Stack[T]) Len() int { return 1 }

func (Queue[K, V]) Len(
) int {
	return 2
}

func Len[T any]() {}

func init() {}
func init() {}

var unused, used = func() int { return 1 }, func() int { return 2 }

func later(f func() int, n int) {}

func main() {
	switch used() {
	case 1:
		later(func() int {
			return 3
		},
			10)
	case 2,
		20:
		later(func() int {
			return 4
		},
			30+new(Stack[int]).Len())
	}
}
"""


def test_namesakes_stay_apart_and_a_line_between_blocks_is_judged(go, daemon, here):
    first = AWKWARD.replace("case 1:", "case 0:").replace("10)", "0)")
    first = first.replace("20:", "21:").replace("30+", "31+")
    commit(here / "awkward", {"go.mod": "module awkward\ngo 1.22\n", "main.go": first}, "v1")
    write(here / "awkward/main.go", AWKWARD)
    go.ours("build", "-o", here / "program", cwd="awkward")
    run(here / "program", env=daemon.env)
    files, _ = lcov_in("awkward", env=daemon.env)
    assert calls(files["main.go"]) == {
        "Stack.Len": 1,
        "Queue.Len": 0,
        "Len": 0,
        "init@15": 1,
        "init@16": 1,
        "func@18": 0,
        "func.2@18": 1,
        "later": 1,
        "main": 1,
    }
    never = shmprof("report", "--never-run", cwd="awkward", env=daemon.env).stdout
    assert "func@18" in never and "func.2@18" not in never

    command = ["report", "--diff", "v1", "--fail-under", "100", "--json"]
    answer = json.loads(shmprof(*command, cwd="awkward", env=daemon.env, status=None).stdout)
    (file,) = answer["diff"]["files"]
    assert (file["status"], file["missed_continued"]) == ("measured", [25])
    assert shmprof(*command, cwd="awkward", env=daemon.env, status=None).returncode


@pytest.mark.wide
@pytest.mark.parametrize("flags", [[], pytest.param(["-trimpath"], marks=pytest.mark.wide)])
def test_files_of_the_module_cache_are_left_out_wherever_it_is(daemon, here, flags):
    texts = {"go.mod": "module example.com/lib\n", "sub/lib.go": "package lib\nfunc F() {}\n"}
    listed = write(here / "proxy/example.com/lib/@v/v1.2.3.mod", texts["go.mod"])
    with zipfile.ZipFile(listed.with_suffix(".zip"), "w") as archive:
        for name, text in texts.items():
            archive.writestr(f"example.com/lib@v1.2.3/{name}", text)
    main = 'package main\nimport "example.com/lib/sub"\nfunc main() { lib.F() }\n'
    module = "module app\ngo 1.22\nrequire example.com/lib v1.2.3\n"
    commit(here / "app", {"go.mod": module, "main.go": main}, "v1")
    env = {"GOPROXY": f"file://{here}/proxy", "GOMODCACHE": here / "cache", "GOSUMDB": "off"}
    options = ["-mod=mod", "-modcacherw", "-coverpkg=app,example.com/...", *flags]
    Go().ours("build", *options, "-o", here / "program", cwd="app", env=env)
    run(here / "program", env=daemon.env)
    assert daemon.calls() == {"main": 1, "lib.F": 1}
    assert list(lcov_in("app", env=daemon.env)[0]) == ["main.go"]
    assert "example.com/lib/sub/lib.go" in exported("--include", "*/lib.go", env=daemon.env)


@pytest.mark.wide
def test_a_test_counts_the_whole_module_though_an_argument_ends_in_go(project, daemon):
    for name, words in {
        "files": ["main.go", "main_test.go"],
        "argument": [".", "-args", "input.go"],
    }.items():
        Go().ours("test", "-vet=off", *words, cwd=project, env=daemon.env | {"SHMPROF_NAME": name})
        assert (daemon.calls(name=name)["obey"], daemon.calls(name=name)["shop.Loop"]) == (1, 1)


@pytest.mark.wide
def test_affected_names_the_tests_that_ran_a_changed_function(project, daemon):
    env = Go().env | daemon.env
    for test, package in ("Work", "./shop"), ("Loop", "./shop"), ("Obey", "."):
        command = ["shmprof", "go", "test", "-vet=off", "-run", test, package]
        shmprof("window", "run", test, "--", *command, cwd=project, env=env)

    def affected_by(old, new):
        edit(project / "shop/shop.go", old, new)
        names = shmprof("affected", "v1", cwd=project, env=env).stdout.split()
        git("checkout", ".", cwd=project)
        return names

    assert affected_by("turn & 1", "turn % 2") == ["Loop", "Obey"]
    assert affected_by("b.total += amount", "b.total -= amount") == ["Work"]
    assert affected_by("Every third", "Each third") == []
    assert affected_by("return -amount", "return amount") == []
    assert affected_by("total int", "total, count int") == ["Work", "Loop", "Obey"]
    ran = shmprof("window", "list", "--ran", "shop.Basket.Add", env=env).stdout
    assert "Work" in ran and "Loop" not in ran


@pytest.mark.wide
@pytest.mark.parametrize("replacer", ["go.mod", "go.work"])
def test_affected_sees_a_test_run_a_module_that_replace_finds_nearby(go, daemon, here, replacer):
    test = 'package {}\nimport ("testing"{})\nfunc TestIt(t *testing.T) {{ {}F() }}\n'.format
    files = {
        "util/go.mod": "module example.com/util\ngo 1.22\n",
        "util/util.go": "package util\nfunc F() int { return 1 }\n",
        "util/util_test.go": test("util", "", ""),
        "app/go.mod": "module example.com/app\ngo 1.22\nrequire example.com/util v0.0.0\n",
        "app/app_test.go": test("app", '; "example.com/util"', "util."),
    }
    start = files.get(f"app/{replacer}", "go 1.22\nuse .\n")
    files[f"app/{replacer}"] = start + "replace example.com/util => ../util\n"
    commit(here / "both", files, "v1")
    env = go.env | daemon.env
    for name in ("app", "util"):
        command = ["shmprof", "go", "test", "-C", name, "-vet=off"]
        shmprof("window", "run", name, "--", *command, cwd="both", env=env)
    assert shmprof("affected", "v1", cwd="both", env=env).stdout == ""
    edit(here / "both/util/util.go", "return 1", "return 2")
    assert shmprof("affected", "v1", cwd="both", env=env).stdout.split() == ["app", "util"]


@pytest.mark.wide
def test_functions_have_last_runs_and_rows_in_the_store(driver, daemon, start):
    program = start(driver, env=daemon.env).do("work 3")
    shmprof("push", "--to", "store", env=daemon.env)
    since = time.time()
    program("loop 1")
    command = ["report", "--never-run", "--since", f"@{since}"]
    listed = shmprof(*command, env=daemon.env).stdout
    assert "shop.Work" in listed and "shop.refund" in listed and "shop.Loop" not in listed
    query = shmprof("sql", "never-run", "--engine", "duckdb", "--from", "store").stdout
    rows = {row[0]: row[2] for row in duckdb_rows(query)}
    assert rows["shop.refund"] == "shop/shop.go" and "shop.Work" not in rows


def test_a_binary_that_never_ran_shows_its_files(driver, daemon, here):
    write(here / "other/go.mod", "module other\ngo 1.22\n")
    write(here / "other/other.go", "package main\n\nfunc main() {\n\tprintln()\n}\n")
    Go().ours("build", cwd="other")
    run(driver, env=daemon.env)
    files, _ = lcov_in("other", "--binary", "other", env=daemon.env)
    assert files["other.go"]["DA"] == {3: 0, 4: 0}
    profile = exported("--binary", "other", cwd="other", env=daemon.env)
    assert "other/other.go:3.13,5.2 1 0\n" in profile and "/shop/shop.go:" in profile


@pytest.mark.wide
def test_a_file_with_line_directives_has_a_profile_and_no_lines(go, daemon, here):
    write(here / "go.mod", "module made\ngo 1.22\n")
    write(here / "main.go", "package main\n\nfunc main() {\n\tparse()\n}\n")
    write(here / "y.go", "package main\n\n//line grammar.y:40\nfunc parse() {\n\t_ = 1\n}\n")
    ours, stock = go.build_both(here, here)
    run(ours, env=daemon.env)
    run(stock, env=cover_directory("counts"))
    assert exported(env=daemon.env) == go.profile_in("counts")
    files, said = lcov_in(".", env=daemon.env)
    assert list(files) == ["main.go"] and "line directives" in said


@pytest.mark.wide
@pytest.mark.parametrize("flags", [[], pytest.param(["-trimpath"], marks=pytest.mark.wide)])
def test_namesakes_in_two_modules_stay_apart(daemon, here, flags):
    write(here / "go.work", "go 1.22\nuse (\n./one\n./two\n)\n")
    for name in ("one", "two"):
        write(here / name / "go.mod", f"module example.com/{name}\ngo 1.22\n")
    write(here / "one/a.go", 'package main\nimport "example.com/two"\nfunc main() { two.F() }\n')
    write(here / "two/a.go", "package two\nfunc F() {}\n")
    Go().ours("build", *flags, cwd="one")
    run("one/one", env=daemon.env)
    files, _ = lcov_in(".", "--strict", env=daemon.env)
    assert sorted(list(file["DA"].items()) for file in files.values()) == [[(2, 1)], [(3, 1)]]
    assert len(exported(env=daemon.env).splitlines()) == 3
