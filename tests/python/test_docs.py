"""The examples of docs/python.md and docs/counters.md, in their order."""

import re

import pytest

from tests.support.commands import ROOT, run
from tests.support.python import write


@pytest.mark.parametrize("page", ["python.md", "counters.md"])
def test_the_commands_print_what_the_page_shows(daemon, here, page):
    (here / "shmprof").mkdir()
    (here / "shmprof/shmprof.sock").symlink_to(daemon.socket)  # the default socket
    (here / "work").mkdir()
    printed, shown = [], []
    for language, text in re.findall(
        r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text()
    ):
        if language == "sh":
            printed.append(run("bash", "-e", "-o", "pipefail", "-c", text, cwd="work").stdout)
        elif language == "text":
            shown.append(text)
        else:
            write(here / "work" / text.split()[1], text)
    assert printed == shown != []
