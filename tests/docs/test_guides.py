"""The commands of the README and of the guides."""

import re
import shutil
from pathlib import Path

from tests.support.commands import PROGRAMS, ROOT, shmprof
from tests.support.compilers import CLANG
from tests.support.guides import blocks, follow


def test_the_quick_start(start):
    shutil.copy(PROGRAMS / "corners.c", "main.c")
    said = follow([block for block in blocks("README.md", "sh") if "shmprof cc" in block], start)
    assert re.search(r"1 +main\n", said)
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
    assert re.search(r"90000 +endless.c:5 +handle_get", said)
    assert re.search(r"second-copy +stopped .* 90000\n", said)
    assert ("0 of 4 functions never ran" in said, "problem" in said) == (True, False)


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
