"""The Parquet tables, and the queries over them in real engines."""

import re
import sys
from pathlib import Path

import pytest
from pyarrow import parquet

from tests.support.client import RawClient, region_bytes
from tests.support.commands import ROOT, run, shmprof
from tests.support.compilers import CLANG
from tests.support.fleet import duckdb_rows, objects_in, pulled, push
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.python import write

ODD = "x' OR '1'='1\\' $counts \"\x1bé"

PROGRAM = """
#include <string.h>
void steady(void) {}
void edited(void) { EDIT }
void dead(void) {}
void woken(void) {}
void ONLY(void) {}
int main(int argc, char **argv) {
    for (char *letter = argv[1]; *letter; letter++)
        (*letter == 's' ? steady : *letter == 'e' ? edited : woken)();
}
"""


@pytest.fixture
def ask(ask):
    """Only the columns of the first release. test_identity.py has the others."""
    widths = {"hottest": 4, "never-run": 2, "changed": 6}
    return lambda query, *options: [row[: widths[query]] for row in ask(query, *options)]


def build_web(edit="", only="only"):
    source = write("web.c", PROGRAM)
    shmprof("cc", "--coverage", CLANG, f"-DEDIT={edit}", f"-DONLY={only}", source, "-o", "web")


def test_the_queries_over_two_releases_on_two_hosts(daemon, ask):
    for release, edit, only, letters in [
        ("1", "", "retired", ["sss", "see"]),
        (ODD, "if (strlen(__func__)) return;", "fresh", ["ssssss", "w"]),
    ]:
        build_web(edit, only)
        for host, word in zip("ab", letters, strict=True):
            run("./web", word, env=daemon.env | {"SHMPROF_LABELS": f"release={release}"})
            push(daemon, host=host)
    last = f"@{pulled().taken_at}"

    def totals(*options):
        return {title: total for title, _, _, total in ask("hottest", *options)}

    assert ask("hottest", "--limit", 2) == [["steady", "", "calls", 10], ["main", "", "calls", 4]]
    assert totals("--host", "b", "--until", last) == {"edited": 2, "steady": 1, "main": 1}
    assert totals("--since", last, "--label", f"release={ODD}") == {"woken": 1, "main": 1}
    assert totals("--name", ODD) == {}
    older = next(one for one in pulled().series if one.source.labels == (("release", "1"),))
    assert totals("--build", older.layout.build[:8]) == {"steady": 4, "edited": 2, "main": 2}
    assert ask("never-run", "--name", "web") == [["dead", ""], ["fresh", ""], ["retired", ""]]
    assert ask("never-run", "--new", ODD) == [["dead", ""], ["fresh", ""]]
    assert ask("changed", "--old", "1", "--new", ODD) == [
        ["edited", "", "stopped", 2, 0, -25],
        ["steady", "", "hotter", 4, 6, round(600 / 9 - 50, 3)],
        ["woken", "", "started", 0, 1, round(100 / 9, 3)],
        ["main", "", "colder", 2, 2, round(200 / 9 - 25, 3)],
        ["fresh", "", "added", 0, 0, 0],
        ["retired", "", "removed", 0, 0, 0],
    ]


def test_a_function_that_ran_only_where_no_release_was_named_has_run(daemon, ask):
    build_web()
    run("./web", "ew", env=daemon.env)
    run("./web", "s", env=daemon.env | {"SHMPROF_LABELS": "release=2"})
    push(daemon)
    assert ask("never-run", "--new", "2") == [["dead", ""], ["only", ""]]


def test_a_period_calls_no_function_unused_that_was_marked_before_it(daemon, ask):
    script = write("app.py", "def used(): pass\nused()")
    build_web()
    for letters in ("sew", "se"):
        shmprof("run", "--python", "--", sys.executable, script, env=daemon.env)
        run("./web", letters, env=daemon.env)
        push(daemon)
    unused = ask("never-run", "--since", f"@{pulled().taken_at}")
    assert unused == [["dead", ""], ["only", ""], ["woken", ""]]


def test_peaks_of_a_pgo_build_are_those_of_the_sum_and_not_a_sum_of_peaks(
    daemon, start, build, ask
):
    server = start(build.driver(mode="--pgo"), env=daemon.env)
    for command in ("work 500", "hot 300", "cold 400"):
        server.do(command)
        push(daemon)
    rows = {title: (measure, total) for title, _, measure, total in ask("hottest")}
    assert (rows["handler"], rows["dispatch"]) == (("peak", 800), ("peak", 700))
    assert rows["obey"][1] == daemon.calls()["obey"] < 1200


def test_gcc_cpp_and_python_functions_have_their_titles_and_files(daemon, build, ask):
    run(build.driver(compiler=Gcc(MAIN_GCC).cc), "work 7", env=daemon.env)
    source = write("a.cpp", "namespace n { static void f(int) {} }\nint main() { n::f(1); }")
    shmprof("cc", "--coverage", CLANG, source, "-o", "cpp")
    run("./cpp", env=daemon.env)
    script = write("app.py", "def used(): pass\ndef unused(): pass\nused()")
    shmprof("run", "--python", "--", sys.executable, script, env=daemon.env)
    push(daemon)
    rows = ask("hottest")
    assert ["handler", "", "calls", 7] in rows
    assert ["n::f(int)", "a.cpp", "calls", 1] in rows
    assert ["used", str(script), "ran", 1] in rows
    assert ["unused", "app.py"] in ask("never-run")


def test_the_columns_are_those_documented_and_a_series_in_no_table_is_named(daemon, build):
    run(build.driver(), "work 1", env=daemon.env)
    with RawClient(daemon.socket) as client:
        client.attach()
        client.write(region_bytes([1] * 512))
    assert "handmade is in no table" in shmprof("push", "--to", "store", env=daemon.env).stderr
    page = Path(ROOT, "docs/store.md").read_text()
    for table in ("functions", "counts", "losses"):
        (file,) = objects_in(kind=table)
        section = page.partition(f"### {table}\n")[2].strip().partition("\n\n")[0]
        cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", section))
        assert parquet.read_schema(file).names == re.findall(r"`(\w+)`", cells)
        assert parquet.read_metadata(file).metadata[b"shmprof.version"] == b"1"
    assert duckdb_rows(f"SELECT name, kind FROM '{file}'") == [["handmade", "unlisted"]]
    assert len(pulled().series) == 2
