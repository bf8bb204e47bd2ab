"""The commands of docs/pgo.md, in one shell, as a reader would type them."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.commands import PROGRAMS, run
from tests.support.compilers import LLVM_PROFDATA
from tests.support.guides import blocks, follow
from tests.support.stock import counters_in


@pytest.mark.wide
def test_every_command_works_and_the_compilers_use_the_profiles(start, here):
    shutil.copytree(PROGRAMS / "traits", here, dirs_exist_ok=True)
    Path("tool.c").write_text("void tool_work(void) {} int main(void) { return 0; }")
    said = follow(blocks("docs/pgo.md", "sh"), start)
    assert "warning" not in said
    (shown,) = blocks("docs/pgo.md", "text")
    moment = re.compile(r"[\d-]{10} [\d:]{8} \S+")
    assert moment.sub("TIME", shown) in moment.sub("TIME", said)
    assert "Promote indirect call to handle_get with count 90000 out of 100000" in said
    assert re.search(r"Promote indirect call to \S*Common\S* with count 69000 out of 100000", said)
    assert "count: 99999\n" in run(LLVM_PROFDATA, "show", "--showcs", "both.profdata").stdout
    assert {name for name, _ in counters_in("all.profdata")} >= {"serve", "tool_work"}
