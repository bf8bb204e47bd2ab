"""Our lines, branches and counts against coverage.py's and the standard library's."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.python import (
    OWN_VERSION,
    environment_with_tools,
    unpack_suite,
    write,
)
from tests.support.stock import read_lcov

LINES = ["executed_lines", "missing_lines"]
BRANCHES = ["executed_branches", "missing_branches"]


@pytest.fixture
def with_coverage(python_version):
    is_own = python_version == OWN_VERSION
    return sys.executable if is_own else environment_with_tools(python_version)


def report_on(python, data):
    run(python, "-m", "coverage", "json", f"--data-file={data}", "-o", "report.json")
    files = json.loads(Path("report.json").read_text())["files"]
    return {str(Path(path).absolute()): file for path, file in files.items()}


def stock_report(python, source, arguments, env, **options):
    """With branches, by the core that this version uses by default unless `env` names another."""
    data = Path("theirs").absolute()
    command = ["-m", "coverage", "run", "--branch", f"--data-file={data}", f"--source={source}"]
    run(python, *command, *arguments, env=env, **options)
    return report_on(python, data)


def assert_equal(report, python, source, arguments, flags, **options):
    ours = Path("ours.snapshot").absolute()
    measured = ["run", "--python", "--source", source, *flags, "-o", ours, "--", python]
    assert shmprof(*measured, *arguments, **options).stderr == ""
    shmprof("export", "--strict", "--format", "coveragepy", "-o", "ours", ours)
    own_report = report_on(python, "ours")
    lcov = read_lcov(shmprof("export", "--strict", "--format", "lcov", "-o", "-", ours).stdout)

    assert own_report.keys() == lcov.keys() == report.keys()
    for path, file in report.items():
        for field in LINES + BRANCHES * ("--branch" in flags):
            assert own_report[path][field] == file[field], (path, field)
        lines, summary = lcov[path]["DA"], file["summary"]
        assert [line for line in lines if not lines[line]] == file["missing_lines"], path
        assert len(lines) == summary["num_statements"], path
        taken = list(map(bool, lcov[path]["BRDA"].values()))
        expected = (summary["covered_branches"], summary["num_branches"])
        assert (sum(taken), len(taken)) == (expected if "--branch" in flags else (0, 0)), path


def total(report, field):
    return sum(len(file[field]) for file in report.values())


@pytest.fixture
def constructs(here):
    write("code/unused.py", "def unused(a):\n    if a:\n        return 1\n")
    return shutil.copy(PROGRAMS / "python/constructs.py", here / "code")


@pytest.mark.parametrize("flags", [[], ["--branch"], ["--branch", "--counts"]], ids=" ".join)
@pytest.mark.breadth
def test_every_construct_is_covered_as_by_coverage_py(with_coverage, constructs, here, flags):
    env = {"COVERAGE_CORE": "ctrace"} if "--counts" in flags else {}
    report = stock_report(with_coverage, here / "code", [constructs], env)
    assert 0 < total(report, "missing_branches") < total(report, "executed_branches")
    assert_equal(report, with_coverage, here / "code", [constructs], flags)


@pytest.mark.wide
@pytest.mark.parametrize("package", ["jinja2", "click"])
def test_a_real_test_suite_is_covered_as_by_coverage_py(python_version, here, package):
    source, arguments, options = unpack_suite(package, here)
    python = environment_with_tools(python_version)
    report = stock_report(python, source, arguments, **options)
    assert total(report, "executed_lines") > 3000
    assert total(report, "executed_branches") > 1000
    for flags in (["--no-branch"], ["--branch"]):
        assert_equal(report, python, source, arguments, flags, **options)


TALLY = """
    import collections, json, runpy, sys, threading
    from opcode import opname
    lines, calls = collections.Counter(), collections.Counter()

    def trace(frame, event, argument):
        code = frame.f_code
        if code.co_filename == sys.argv[1]:
            lines[frame.f_lineno] += event == "line"
            name, argument = opname[code.co_code[frame.f_lasti]], code.co_code[frame.f_lasti + 1]
            is_start = (event, name, argument) == ("call", "RESUME", 0)
            calls[code.co_qualname.replace(".<locals>", "")] += is_start
            return trace

    threading.settrace(trace)
    sys.settrace(trace)
    runpy.run_path(sys.argv[1])
    sys.settrace(None)
    print(json.dumps([lines, calls]))
"""


def test_counts_are_those_that_a_trace_function_sees(python, constructs):
    lines, calls = json.loads(run(python, write("tally.py", TALLY), constructs).stdout)
    shmprof("run", "--python", "--counts", "--branch", "--", python, constructs)
    exported = shmprof("export", "--format", "lcov", "-o", "-", "shmprof.snapshot").stdout
    file = read_lcov(exported)[str(constructs)]
    expected = {line: lines[str(line)] for line in file["DA"] if lines.get(str(line))}
    assert {line: file["DA"][line] for line in expected} == expected
    assert max(expected.values()) > 5
    for name in ["recursive", "conditions", "traced.wrapper", "one_line", "waits", "Shape.size"]:
        assert file["FNDA"][name] == calls[name] > 0
    assert file["FNDA"]["never_called"] == 0
    source = Path(constructs).read_text()
    line = source[: re.search(r"if depth:", source).start()].count("\n") + 1
    assert (file["BRDA"][line, 0, 0], file["BRDA"][line, 0, 1]) == (calls["recursive"] - 1, 1)
