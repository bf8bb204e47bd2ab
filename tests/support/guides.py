"""Typing a guide's commands into one shell, as a reader would."""

import re
import shutil
from pathlib import Path

from tests.support.commands import PROGRAMS, ROOT, environment
from tests.support.compilers import CLANG, LLVM_PROFDATA
from tests.support.processes import wait_until


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / page).read_text())


def follow(commands, start):
    """Returns all that they print. The server in the guides is endless.c."""
    here = Path.cwd()
    shutil.copy(PROGRAMS / "endless.c", here)
    Path("bin").mkdir()
    for name, tool in (("clang", CLANG), ("llvm-profdata", LLVM_PROFDATA)):
        Path("bin", name).symlink_to(shutil.which(tool))

    shell = start("bash", env={"PATH": f"{here}/bin:{environment()['PATH']}"})
    shell.tell("failures=0; trap 'failures=$((failures + 1))' ERR")
    said = ""
    for number, block in enumerate(commands):
        log = here / f"{number}.log"
        assert shell(f"{{ {block} }} </dev/null &>{log}; echo $failures") == 0, log.read_text()
        if block.endswith("&\n"):  # a server prints a sum when it has done its work
            wait_until(lambda log=log: re.search(r"(?m)^\d+$", log.read_text()))
        said += log.read_text()
    return said
