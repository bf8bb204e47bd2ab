"""The commands of docs/pgo.md, in one shell, as a reader would type them."""

import re
import shutil
from pathlib import Path

from tests.support.commands import PROGRAMS, ROOT, environment, run
from tests.support.compilers import CLANG, LLVM_PROFDATA
from tests.support.processes import wait_until
from tests.support.stock import counters_in

GUIDE = (ROOT / "docs" / "pgo.md").read_text()


def blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", GUIDE)


def test_every_command_works_and_the_compilers_use_the_profiles(start, here):
    shutil.copytree(PROGRAMS / "traits", here, dirs_exist_ok=True)
    shutil.copy(PROGRAMS / "endless.c", here)
    Path("tool.c").write_text("void tool_work(void) {} int main(void) { return 0; }")
    Path("bin").mkdir()
    for name, tool in (("clang", CLANG), ("llvm-profdata", LLVM_PROFDATA)):
        Path("bin", name).symlink_to(shutil.which(tool))

    shell = start("bash", env={"PATH": f"{here}/bin:{environment()['PATH']}"})
    shell.tell("failures=0; trap 'failures=$((failures + 1))' ERR")
    said = ""
    for number, block in enumerate(blocks("sh")):
        log = here / f"{number}.log"
        assert shell(f"{{ {block} }} </dev/null &>{log}; echo $failures") == 0, log.read_text()
        if block.endswith("&\n"):  # a server prints a sum when it has done its work
            wait_until(lambda log=log: re.search(r"(?m)^\d+$", log.read_text()))
        said += log.read_text()

    assert "warning" not in said
    (shown,) = blocks("text")
    assert shown in said
    assert "Promote indirect call to handle_get with count 90000 out of 100000" in said
    assert re.search(r"Promote indirect call to \S*Common\S* with count 69000 out of 100000", said)
    assert "count: 99999\n" in run(LLVM_PROFDATA, "show", "--showcs", "both.profdata").stdout
    assert {name for name, _ in counters_in("all.profdata")} >= {"serve", "tool_work"}
