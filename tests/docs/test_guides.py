"""The commands of the README and of the guides."""

import re
import shutil
from pathlib import Path

from shmprof.analysis.changed_lines import Status
from shmprof.cli.settings import with_settings
from shmprof.formats.lines import PathRules
from tests.support.commands import PROGRAMS, ROOT, shmprof
from tests.support.compilers import CLANG
from tests.support.guides import blocks, follow

IDENTITY = "export EMAIL=test@localhost GIT_AUTHOR_NAME=test GIT_COMMITTER_NAME=test\n"


def test_the_quick_start(start):
    shutil.copy(PROGRAMS / "corners.c", "main.c")
    shutil.copy(PROGRAMS / "endless.c", "server.c")
    commands = [block for block in blocks("README.md", "sh") if "shmprof cc" in block]
    said = follow([*commands, *blocks("docs/threads.md", "sh"), "shmprof show\n"], start)
    assert re.search(r"1 +main .*it has lanes.*90000 +handle_get", said, re.DOTALL)
    assert Path("coverage/index.html").exists()


def test_services(start):
    shmprof("cc", "--coverage", CLANG, PROGRAMS / "endless.c", "-o", "server")
    said = follow(blocks("docs/services.md", "sh"), start)
    assert re.search(r"web +env=prod", said)
    assert re.search(r"has attached.*late.* 90000 +handle_get", said, re.DOTALL)
    assert "FNDA:90000,handle_get" in Path("coverage.info").read_text()


def test_gcc(start):
    said = follow(blocks("docs/gcc.md", "sh"), start)
    assert "warning" not in said
    assert "FNDA:90000,handle_get" in Path("coverage.info").read_text()
    assert re.search(r"GCC Code Coverage Report.*\nendless.c +\d+ +\d+ +100%", said, re.DOTALL)
    assert re.search(r"Indirect call -> direct call \S+ => handle_get", said)


def test_reports(start):
    said = follow(blocks("docs/reports.md", "sh"), start)
    assert re.search(r"90000 +\S+ \S+ \S+ +endless.c:5 +handle_get", said)
    assert re.search(r"second-copy +stopped .* 90000\n", said)
    assert ("0 of 4 functions never ran" in said, "problem" in said) == (True, False)


def test_sources(start):
    shutil.copy(PROGRAMS / "corners.c", "corners.c")
    said = follow([IDENTITY, *blocks("docs/sources.md", "sh")], start)
    assert len(set(re.findall(r"FILE in \S+/clone .*\ncorners.c +(\d+/\d+)", said))) == 1
    assert (said.count("left aside"), said.count("is unchanged are counted")) == (2, 1)
    Path("shmprof.toml").write_text(*blocks("docs/sources.md", "toml"))
    assert with_settings(PathRules())[1] == 80


def test_ci(start):
    said = follow([IDENTITY, *blocks("docs/ci.md", "sh")], start)
    (shown,) = blocks("docs/ci.md", "text")
    for line in shown.splitlines()[2:]:
        assert line.split() in map(str.split, said.splitlines())
    assert "changed lines ran" in Path("app/summary.md").read_text()
    assert 'filename="price.c"' in Path("app/coverage.xml").read_text()


def test_tests(start):
    said = follow([IDENTITY, *blocks("docs/tests.md", "sh")], start)
    assert re.search(r"2 passed.*1 passed, 1 deselected.*test_tax +stopped", said, re.DOTALL)
    assert re.findall(r"(?m)^(?:price|tax)\n", said) == blocks("docs/tests.md", "text")


def test_every_status_of_a_changed_file_is_explained():
    rows = re.findall(
        r"(?m)^\| `([a-z-]+)` \|.*\| (?:yes|no) \|$", (ROOT / "docs/ci.md").read_text()
    )
    assert sorted(rows) == sorted(Status)


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, f"{page.name}: {path}#{anchor}"


def test_sandboxes(daemon, start):
    """All but the one that needs an image."""
    shmprof("cc", "--coverage", CLANG, "-static", PROGRAMS / "corners.c", "-o", "server")
    commands = [block for block in blocks("docs/sandboxes.md", "sh") if "podman" not in block]
    follow(
        [
            f"export SHMPROF_SOCKET={daemon.socket}\n",
            commands[0],
            "unset SHMPROF_SOCKET\n",
            *commands[1:],
        ],
        start,
    )
    assert daemon.calls()["main"] == 1
    assert "FNDA:1,main" in Path("coverage.info").read_text()
