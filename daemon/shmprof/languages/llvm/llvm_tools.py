"""Finding and running llvm-profdata, which alone can read the records in debug information."""

import functools
import glob
import os
import re
import shutil
import subprocess
from typing import NamedTuple

from shmprof.elf.binary import Binary
from shmprof.elf.makers import llvm_compilers_of
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.toolchains import CLANG


class Tool(NamedTuple):
    path: str
    name: str

    @property
    def variable(self) -> str:
        return self.name.upper().replace("-", "_")


def compiler_of(binary: Binary) -> int:
    """The newest clang that had a part in it, or 0."""
    return llvm_compilers_of(binary).get(CLANG, (0,))[0]


def find(name: str, binary: Binary, oldest: int) -> Tool:
    """What $LLVM_PROFDATA names, or the compiler's own version, or else the newest."""
    variable = Tool("", name).variable
    if chosen := os.environ.get(variable):
        if shutil.which(chosen) is None:
            raise ShmprofError(
                f"{variable} names {chosen}, which cannot be run", "Correct or unset it."
            )
        return Tool(chosen, name)
    installed = _installed(name, os.environ.get("PATH", os.defpath))
    usable = {major: path for major, path in installed.items() if major >= oldest}
    if not usable:
        found = ", ".join(map(str, sorted(installed))) or "none"
        raise ShmprofError(
            f"{binary.path} needs {name} {oldest} or later (found: {found})",
            f"Install it (Debian's llvm-N, or rustup's llvm-tools), or set {variable}.",
        )
    return Tool(usable.get(compiler_of(binary)) or usable[max(usable)], name)


def run(tool: Tool, binary: Binary, *arguments: str) -> bytes:
    """The binary is the last argument."""
    # Without a server's address, the tools look for nothing on the network.
    result = subprocess.run(
        [tool.path, *arguments, os.path.abspath(binary.path)],
        capture_output=True,
        env=os.environ | {"DEBUGINFOD_URLS": ""},
        check=False,
    )
    if result.returncode:
        said = result.stderr.decode(errors="replace").strip()
        raise ShmprofError(
            f"{tool.path} failed on {binary.path}: {said}",
            f"Set {tool.variable} to the {tool.name} of the compiler that built it.",
        )
    return result.stdout


@functools.cache
def _installed(name: str, search_path: str) -> dict[int, str]:
    rustup = os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")
    patterns = [os.path.join(glob.escape(one), f"{name}*") for one in search_path.split(":") if one]
    patterns.append(os.path.join(glob.escape(rustup), "toolchains/*/lib/rustlib/*/bin", name))
    installed: dict[int, str] = {}
    for path in (path for pattern in patterns for path in sorted(glob.glob(pattern))):
        named = re.fullmatch(rf"{name}(?:-(\d+))?", os.path.basename(path))
        if named and os.access(path, os.X_OK) and (major := int(named[1] or _ask_version(path))):
            installed.setdefault(major, path)
    return installed


def _ask_version(path: str) -> int:
    """An older llvm-profdata answers only after a command."""
    try:
        answer = subprocess.run([path, "show", "--version"], capture_output=True, check=False)
    except OSError:
        return 0
    found = re.search(rb"LLVM version (\d+)", answer.stdout)
    return int(found[1]) if found else 0
