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
    PACKAGES,
    environment_with_tools,
    test_suite,
    write,
)
from tests.support.stock import read_lcov

FIELDS = ["executed_lines", "missing_lines", "executed_branches", "missing_branches"]


@pytest.fixture
def with_coverage(python_version):
    is_own = python_version == OWN_VERSION
    return sys.executable if is_own else environment_with_tools(python_version)


def report_on(python, data):
    run(python, "-m", "coverage", "json", f"--data-file={data}", "-o", "report.json")
    files = json.loads(Path("report.json").read_text())["files"]
    return {str(Path(path).absolute()): file for path, file in files.items()}


def assert_equal_to_coverage(python, source, arguments, flags, core="ctrace", **options):
    """Returns coverage.py's totals."""
    theirs, ours = Path("theirs").absolute(), Path("ours.snapshot").absolute()
    env = options.pop("env", {}) | {"COVERAGE_CORE": core}
    stock = ["-m", "coverage", "run", f"--data-file={theirs}", f"--source={source}"]
    stock += ["--branch"] * ("--branch" in flags)
    expected = run(python, *stock, *arguments, env=env, status=None, **options)
    measured = ["run", "--python", "--source", source, *flags, "-o", ours, "--", python]
    result = shmprof(*measured, *arguments, env=env, status=expected.returncode, **options)
    assert result.stderr == ""
    shmprof("export", "--strict", "--format", "coveragepy", "-o", "ours", ours)
    lcov = read_lcov(shmprof("export", "--strict", "--format", "lcov", "-o", "-", ours).stdout)

    report, own_report = report_on(python, theirs), report_on(python, "ours")
    assert own_report.keys() == lcov.keys() == report.keys()
    for path, file in report.items():
        for field in FIELDS:
            assert own_report[path].get(field) == file.get(field), (path, field)
        lines = lcov[path]["DA"]
        assert [line for line in lines if not lines[line]] == file["missing_lines"], path
        summary, branches = file["summary"], list(lcov[path]["BRDA"].values())
        assert len(lines) == summary["num_statements"], path
        assert len(branches) == summary.get("num_branches", 0), path
        assert sum(map(bool, branches)) == summary.get("covered_branches", 0), path
    return json.loads(Path("report.json").read_text())["totals"]


@pytest.fixture
def constructs(here):
    write("code/unused.py", "def unused(a):\n    if a:\n        return 1\n")
    return shutil.copy(PROGRAMS / "python/constructs.py", here / "code")


@pytest.mark.parametrize("flags", [[], ["--branch"], ["--branch", "--counts"]], ids=" ".join)
def test_every_construct_is_covered_as_by_coverage_py(with_coverage, constructs, here, flags):
    totals = assert_equal_to_coverage(with_coverage, here / "code", [constructs], flags)
    assert 0 < totals["missing_lines"] < totals["covered_lines"]


@pytest.mark.wide
@pytest.mark.parametrize("flags", [[], ["--branch"]], ids=" ".join)
@pytest.mark.parametrize("package", PACKAGES)
def test_a_real_test_suite_is_covered_as_by_coverage_py(python_version, here, package, flags):
    source, arguments, options = test_suite(package, here)
    python = environment_with_tools(python_version)
    totals = assert_equal_to_coverage(python, source, arguments, flags, **options)
    assert totals["covered_lines"] > 3000
    print(totals)


TALLY = """
    import collections, json, runpy, sys, threading
    lines, calls = collections.Counter(), collections.Counter()

    def trace(frame, event, argument):
        code = frame.f_code
        if code.co_filename == sys.argv[1]:
            lines[frame.f_lineno] += event == "line"
            is_start = event == "call" and code.co_code[frame.f_lasti + 1] % 4 == 0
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
