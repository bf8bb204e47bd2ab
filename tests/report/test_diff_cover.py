"""The changed lines of this repository's own commits, against diff-cover on our lcov."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.commands import ROOT, run, shmprof
from tests.support.projects import git
from tests.support.pypi import environment_with
from tests.support.release import FIRST

COMMITS = 20

# The measuring client has imported the installed shmprof, which must make way for the clone's.
PROGRAM = """\
import contextlib, importlib, pathlib, sys
for name in [name for name in sys.modules if name.partition(".")[0] == "shmprof"]:
    del sys.modules[name]
sys.path[:0] = tops = ["protocol", "client", "daemon"]
for top in tops:
    for path in sorted(pathlib.Path(top).rglob("*.py")):
        with contextlib.suppress(Exception):  # the clone has no compiled parts
            importlib.import_module(".".join(path.with_suffix("").parts[1:]))
sys.argv = ["shmprof", "--help"]
with contextlib.suppress(Exception, SystemExit):
    importlib.import_module("shmprof.cli.main").main()
"""


def ours(since):
    result = shmprof("report", "../counts.snapshot", "--diff", since, "--json", status=None)
    diff = json.loads(result.stdout)["diff"]
    assert not {"stale", "unproven", "unreadable"} & {one["status"] for one in diff["files"]}
    files = [one for one in diff["files"] if one["lines"]["found"]]
    lines = {str(Path(f["path"]).relative_to(Path.cwd())): (f["ran"], f["missed"]) for f in files}
    return lines, diff["total"]["lines"]["found"], diff["total"]["lines"]["hit"]


def theirs(since):
    shmprof("export", "../counts.snapshot", "--format", "lcov", "-o", "../coverage.info")
    command = sys.executable, "-m", "diff_cover.diff_cover_tool", "../coverage.info"
    options = "--compare-branch", since, "--format", "json:../theirs.json"
    run(*command, *options, env=environment_with("diff-cover"))
    report = json.loads(Path("../theirs.json").read_text())
    lines = {
        name: (sorted(one["covered_lines"]), sorted(one["violation_lines"]))
        for name, one in report["src_stats"].items()
    }
    found = report["total_num_lines"]
    return lines, found, found - report["total_num_violations"]


@pytest.mark.wide
@pytest.mark.timeout(900)
def test_twenty_commits_have_the_figures_of_diff_cover(monkeypatch):
    git("clone", "-q", "--no-checkout", ROOT, "clone", cwd=".")
    monkeypatch.chdir("clone")
    listing = "rev-list", "--no-merges", f"--max-count={COMMITS}", FIRST, "--", "daemon/*.py"
    commits, totals = git(*listing, cwd=".").split(), []
    for one in commits:
        git("checkout", "-q", one, cwd=".")
        measure = "run", "-o", "../counts.snapshot", "--python", "--source", "daemon"
        shmprof(*measure, "--", sys.executable, "-B", "-c", PROGRAM)
        figures = ours("HEAD^")
        assert figures == theirs("HEAD^"), one
        totals.append(figures[1:])
    found, hit = map(sum, zip(*totals, strict=True))
    print(f"{hit} of {found} changed lines ran: {totals}")
    assert (len(commits), 100 < hit < found - 100) == (COMMITS, True)
