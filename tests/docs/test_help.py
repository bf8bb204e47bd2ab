"""`shmprof --help`"""

import re
import sys
from pathlib import Path

from shmprof.cli.group import COMMANDS, JOBS
from tests.support.commands import ROOT, run, shmprof


def test_each_command_stands_under_its_job_with_a_whole_summary():
    text = shmprof("--help", env={"COLUMNS": 80}).stdout
    sections = dict(re.findall(r"(?m)^(\w.*):\n((?:  .*\n)+)", text))
    del sections["Options"]
    rows = {
        job: [line.split(None, 1) for line in own.splitlines()] for job, own in sections.items()
    }
    assert {job: dict(own) for job, own in rows.items()} == JOBS


def test_no_command_is_left_out():
    modules = (ROOT / "daemon/shmprof/cli").glob("*.py")
    defined = [one.stem for one in modules if "\ndef command(" in one.read_text()]
    assert sorted(COMMANDS) == sorted(defined)


def test_the_manual_has_the_same_groups():
    table = Path(ROOT, "docs/commands.md").read_text().partition("## ")[0]
    rows = {job: re.findall(r"\w+", own) for job, own in re.findall(r"\| (.*) \| (`.*) \|", table)}
    assert rows == {job.lower(): list(own) for job, own in JOBS.items()}


def test_it_imports_no_command():
    program = "from shmprof.cli.group import cli; cli(['--help'], standalone_mode=False)"
    loaded = run(sys.executable, "-c", f"{program}; import sys; print(*sys.modules)").stdout.split()
    assert "click" in loaded
    assert not {"numpy", *(f"shmprof.cli.{name}" for name in COMMANDS)} & set(loaded)
