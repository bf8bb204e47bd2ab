"""The commands of each job's page, in one shell and with no other files, as a reader types them."""

import re
from pathlib import Path

import pytest

from shmprof.analysis.changed_lines import Status
from shmprof.profile.snapshot_file import load
from tests.support.commands import PROGRAMS, ROOT, run, shmprof
from tests.support.compilers import LLVM_PROFDATA
from tests.support.go import MAIN_GO, programs_of
from tests.support.guides import blocks, type_in
from tests.support.processes import calls_in

# These are typed in a project of the reader's own, and have their own tests.
_OWN_PROJECT = re.compile(r"cargo|shmprof go")


def steps(page):
    return [block for block in blocks(page, "sh") if not _OWN_PROJECT.search(block)]


def steps_with(word, page):
    return [block for block in blocks(page, "sh") if word in block]


def assert_shown(page, said):
    """All the output that the page shows was printed, apart from its spacing."""
    for line in "".join(blocks(page, "text")).splitlines():
        assert " ".join(line.split()) in " ".join(said.split())


def test_coverage_of_a_test_suite(start):
    said = type_in(steps("docs/test-coverage.md"), start)
    assert_shown("docs/test-coverage.md", said)
    assert "DA:4,0" in Path("coverage.info").read_text()
    assert Path("coverage/index.html").exists()
    assert re.search(r"(?m)^shop.py +4/4 ", said)
    assert re.search(r"2 passed.*test_tax +stopped.*1 passed, 1 deselected", said, re.DOTALL)
    assert "1 test is not affected" in said and "1 window kept" in said
    assert re.findall(r"(?m)^(?:price|tax)$", said) == ["tax"]


@pytest.mark.wide
def test_coverage_of_a_crates_tests(start):
    crate = "cargo new -q --lib shop && cd shop\n"
    said = type_in([crate, *steps_with("cargo", "docs/test-coverage.md")], start)
    assert re.search(r"(?m)^(src/)?lib.rs +\d+/\d+ +100.0%", said)


@pytest.mark.wide
def test_coverage_of_a_go_modules_tests(start):
    Path("go.mod").write_text("module shop\n\ngo 1.22\n")
    Path("shop.go").write_text("package shop\n\nfunc Price() int {\n\treturn 5\n}\n")
    test = 'package shop\n\nimport "testing"\n\nfunc TestPrice(*testing.T) { Price() }\n'
    Path("shop_test.go").write_text(test)
    tools = f"export PATH={programs_of(MAIN_GO)}:$PATH GOROOT= GOTOOLCHAIN=local\n"
    said = type_in([tools, *steps_with("shmprof go", "docs/test-coverage.md")], start)
    assert re.search(r"(?m)^shop.go +\d+/\d+ +100.0%", said)


def test_a_gate_in_ci(start):
    assert_shown("docs/ci.md", type_in(steps("docs/ci.md"), start))
    assert "changed lines ran" in Path("app/summary.md").read_text()
    assert 'filename="price.c"' in Path("app/coverage.xml").read_text()
    gate = ["report", "../1.snapshot", "../2.snapshot", "--diff", "main", "--fail-under", 80]
    assert "asks for 80%" in shmprof(*gate, cwd="app", status=1).stderr


def test_every_status_of_a_changed_file_is_named():
    assert set(Status) <= set(re.findall(r"`([a-z-]+)`", (ROOT / "docs/ci.md").read_text()))


def test_a_service_in_production(start):
    said = type_in(steps("docs/services.md"), start)
    assert re.search(r"web +env=prod", said)
    assert re.search(r"(?m)^FNDA:[1-9]\d*,handle$", Path("coverage.info").read_text())
    assert re.search(r"(?m)^shop.py +3/4 ", said)
    assert re.search(r"has attached.*late.* [1-9]\d* +handle", said, re.DOTALL)


def test_finding_dead_code(start):
    said = type_in(steps("docs/dead-code.md"), start)
    assert re.findall(r"shop.c:\d+ +(\w+)", said) == ["send_fax", "send_fax"]
    assert "1 of 4 functions never ran, with 1 line of code." in said
    assert said.count("the counts of shop go back only to") == 1


@pytest.mark.wide
def test_pgo(start):
    crate = f"cp -r {PROGRAMS}/traits/. .\n"
    seen = "-Cdebuginfo=1 -Cremark=pgo-icall-prom"
    assert seen in (ROOT / "docs/pgo.md").read_text()
    commands = [
        one.replace('.profdata"', f'.profdata {seen}"') for one in blocks("docs/pgo.md", "sh")
    ]
    at = commands.index(steps_with("cargo", "docs/pgo.md")[0])
    said = type_in([*commands[:at], crate, *commands[at:]], start)
    assert_shown("docs/pgo.md", said)
    assert "warning" not in said  # which GCC gives if it finds no profile
    assert re.search(r"Promote indirect call to \S*Common\S* with count 69000 out of 100000", said)
    assert re.search(
        r"count: [1-9]", run(LLVM_PROFDATA, "show", "--showcs", "both.profdata").stdout
    )


def test_a_sandbox(start):
    said = type_in(steps("docs/sandboxes.md"), start)
    assert said.count("inside\n") == 3
    assert re.search(r"\napp.c +2/2 .* 1 +main", said, re.DOTALL)
    assert "FNDA:1,main" in Path("coverage.info").read_text()


@pytest.mark.wide
def test_a_fleet(start):
    said = type_in(steps("docs/fleet.md"), start)
    assert calls_in(load("web.snapshot"))["handle"] == 1000
    assert re.search(r"1000 +handle", said)
    assert re.search(r"│ legacy +│", said) and not re.search(r"│ handle +│", said)
    assert "has anything to merge" in said
