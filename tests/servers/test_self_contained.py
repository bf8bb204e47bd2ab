"""
Rust and Python, from a sandbox to a clone with no build and no tool. The tests of Redis have the
same for C.
"""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.commands import PROGRAMS, ROOT, run, shmprof
from tests.support.elsewhere import below, read_in_a_clone, sandbox, stripped_in_sandbox
from tests.support.oracles import NEWEST, LlvmCov, assert_same, lcov_facts
from tests.support.projects import commit
from tests.support.python import unpack_suite, write
from tests.support.rust import copy_workspace
from tests.support.stock import run_stock

pytestmark = pytest.mark.wide


def test_a_rust_workspace(daemon, here):
    top = copy_workspace(here / "build")
    shutil.copy(PROGRAMS / "features.rs", top / "tool/src/main.rs")
    commit(top, {".gitignore": "target"}, "v1")
    shmprof("cargo", "--coverage", "build", cwd=top)
    expected = {}
    for binary in (top / "target/debug/server", top / "target/debug/tool"):
        run(*stripped_in_sandbox(binary), env=daemon.env)
        profiles = run_stock(binary, directory=binary.name + "-stock")[1]
        facts = below(top, LlvmCov(NEWEST, profiles, binary).facts())
        expected |= {key: count + expected.get(key, 0) for key, count in facts.items()}
    text, said = read_in_a_clone(daemon, top, "never_polled")
    assert_same(lcov_facts(text), expected, ["line", "function"])
    assert said == ""


SCRIPT = """
    import click

    @click.command()
    @click.option("--count", type=click.IntRange(1, 5), default=1, help="How often.")
    @click.argument("names", nargs=-1)
    def greet(count, names):
        click.secho(" ".join(names) * count, fg="green")

    for arguments in (["--count", "2", "you"], ["--help"], ["--count", "9"], ["--cuont"]):
        try:
            greet(arguments, "greet", terminal_width=70)
        except SystemExit:
            pass
"""


def python_facts(text, top):
    """
    Each tool has its own names for branches, so only how many ran on each line is compared. The
    same goes for namesakes, which we number by their decorator's line and coverage.py by the `def`.
    """
    facts = {}
    for record in text.split("end_of_record\n")[:-1]:
        path = str(top / re.search("SF:(.*)", record)[1])
        for line, count in re.findall(r"(?m)^DA:(\d+),(\d+)", record):
            facts[path, "line", int(line)] = int(count)
        for count, name in re.findall(r"(?m)^FNDA:(\d+),([^@\n]*)", record):
            key = path, "function", name
            facts[key] = sorted([*facts.get(key, ()), int(count)])
        for line, count in re.findall(r"(?m)^BRDA:(\d+),.*,(.*)", record):
            key = path, "branches", int(line)
            facts[key] = sorted([*facts.get(key, ()), count not in "-0"])
    return facts


def test_a_python_package(daemon, here):
    source, _, options = unpack_suite("click", here)
    top, script = options["cwd"], write("app/greet.py", SCRIPT)
    commit(top, {}, "v1")
    coverage = [sys.executable, "-m", "coverage"]
    data, only_source = f"--data-file={here}/theirs", ["--rcfile=/dev/null", f"--source={source}"]
    run(*coverage, "run", data, "--branch", *only_source, script, **options)
    # Both exports heed the exclusions in the project's own settings.
    run(*coverage, "lcov", data, "-o", here / "theirs.lcov", **options)

    # It is deployed as a copy in another layout.
    shutil.copytree(source, "app/click")
    paths = (script.parent, ROOT, sys.prefix, sys.base_prefix)
    mounts = [word for path in paths for word in ("--ro-bind", path, path)]
    measuring = ["--python", "--branch", "--source", "app/click"]
    run(*sandbox(*mounts, measuring=measuring), sys.executable, script, env=daemon.env)
    shutil.rmtree("app")

    text, said = read_in_a_clone(daemon, top, "IntRange")
    assert_same(python_facts(text, top), python_facts(Path("theirs.lcov").read_text(), top))
    assert said == ""
