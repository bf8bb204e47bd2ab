"""The commands of the README and of docs/reports.md, and the manual's links."""

import re
import shutil
from pathlib import Path

from shmprof.cli.settings import with_settings
from shmprof.formats.lines import PathRules
from tests.support.commands import PROGRAMS, ROOT
from tests.support.guides import blocks, type_in


def test_the_quick_start(start):
    shutil.copy(PROGRAMS / "corners.c", "main.c")
    said = type_in([block for block in blocks("README.md", "sh") if "shmprof cc" in block], start)
    assert "of the lines ran. Open coverage/index.html" in said
    assert Path("coverage/index.html").exists()


def test_reports(start):
    said = type_in(blocks("docs/reports.md", "sh"), start)
    assert len(re.findall(r"(?m)^app.c +4/4 ", said)) == said.count("left aside") == 2
    assert re.search(r"(?m)^ +2 .*app.c:2 +price", said)
    assert re.search(r"What ran in .*\n +2 +price", said, re.DOTALL)
    assert Path("coverage/index.html").exists()
    Path("shmprof.toml").write_text(*blocks("docs/reports.md", "toml"))
    assert with_settings(PathRules())[1] == 80


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"(?ms)^```.*?^```$", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, f"{page.name}: {path}#{anchor}"
