"""Typing a guide's commands into one shell, as a reader would."""

import re
import shutil
from pathlib import Path

from tests.support.commands import PROGRAMS, ROOT, environment
from tests.support.compilers import CLANG, LLVM_PROFDATA
from tests.support.processes import wait_until

_AUTHOR = {"EMAIL": "test@localhost", "GIT_AUTHOR_NAME": "test", "GIT_COMMITTER_NAME": "test"}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / page).read_text())


def follow(commands, start):
    """For the pages whose server is endless.c."""
    shutil.copy(PROGRAMS / "endless.c", "endless.c")
    return type_in(commands, start)


def type_in(commands, start):
    """Returns all that they print. Each must succeed, and they get no file from the tests."""
    here = Path.cwd()
    Path("bin").mkdir()
    for name, tool in (("clang", CLANG), ("llvm-profdata", LLVM_PROFDATA)):
        Path("bin", name).symlink_to(shutil.which(tool))

    shell = start("bash", env={"PATH": f"{here}/bin:{environment()['PATH']}"} | _AUTHOR)
    shell.tell("failures=0; trap 'failures=$((failures + 1))' ERR")
    said = ""
    for number, block in enumerate(commands):
        log = here / f"{number}.log"
        assert shell(f"{{ {block} }} </dev/null &>{log}; echo $failures") == 0, log.read_text()
        if block.endswith("&\n"):  # a server prints a sum or "ready" when it has done its work
            wait_until(lambda log=log: re.search(r"(?m)^(\d+|ready)$", log.read_text()))
        said += log.read_text()
    return said
