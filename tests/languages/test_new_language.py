"""A language is one package and one line in a table. The daemon needs neither."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.languages.tally.interpreter import interpret
from tests.support.commands import ROOT, run, shmprof
from tests.support.fleet import duckdb_rows
from tests.support.projects import commit

PROGRAM = """main: greet greet wave

greet: wave
wave:
sulk: wave
"""


@pytest.fixture
def command(daemon):
    def command(*arguments, **options):
        env = daemon.env | {"PYTHONPATH": ROOT}
        result = run(sys.executable, "-m", "tests.languages.tally", *arguments, env=env, **options)
        assert result.returncode or result.stderr == ""
        return result.stdout

    return command


def test_a_made_up_language_shows_in_show_report_lcov_and_push(daemon, here, command):
    source = here / "hello.tally"
    source.write_text(PROGRAM)
    interpret(source, daemon.socket)
    assert "cannot read ('tally')" in shmprof("show", env=daemon.env).stdout

    assert re.search(r"(?s)Tally.* 3 +wave .*\n +2 +greet ", command("show"))
    assert re.search(r"75\.0%.*hello\.tally|hello\.tally.*75\.0%", command("report"))
    command("export", "--format", "lcov", "--strict", "-o", "out.info")
    records = set(Path("out.info").read_text().split())
    assert {f"SF:{source}", "FNDA:2,greet", "DA:1,1", "DA:3,2", "DA:4,3", "DA:5,0"} <= records
    command("push", "--to", "store")
    query = shmprof("sql", "never-run", "--engine", "duckdb", "--from", "store").stdout
    assert duckdb_rows(query) == [["sulk", "", "hello.tally", 5, None]]


def test_its_entry_also_brings_its_format_and_its_source_files(daemon, here, command):
    commit(here / "project", {"hello.tally": PROGRAM}, "v1")
    interpret(here / "project/hello.tally", daemon.socket)
    assert (
        command("export", "--format", "tallies", "-o", "-") == "main 1\ngreet 2\nwave 3\nsulk 0\n"
    )

    (here / "project/code.tally").write_text("main:\n")
    (here / "project/prose.tally").write_text("No function is here.\n")
    answer = json.loads(command("report", "--diff", "v1", "--json", cwd="project", status=None))
    statuses = {Path(one["path"]).name: one["status"] for one in answer["diff"]["files"]}
    assert statuses == {"code.tally": "not-loaded", "prose.tally": "no-code"}


def test_only_its_own_packages_import_go():
    """The command that starts its wrapper is the one exception."""
    imports = re.compile(r"(?m)^\s*(from|import) shmprof\.(\w+\.go|elf\.go_record)\b")
    paths = (
        path for top in ("client", "daemon", "protocol") for path in (ROOT / top).rglob("*.py")
    )
    users = {
        path for path in paths if path.parent.name != "go" and imports.search(path.read_text())
    }
    assert users == {ROOT / "daemon/shmprof/cli/main.py"}


def test_the_table_imports_no_language_and_no_numpy():
    program = "import sys, shmprof.languages.table; print(*sys.modules)"
    loaded = run(sys.executable, "-c", program).stdout.split()
    assert [one for one in loaded if one.startswith(("shmprof.languages.", "numpy"))] == [
        "shmprof.languages.table"
    ]
