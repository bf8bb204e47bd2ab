"""
Finding out the version of an installed tool, and whether shmprof supports it.

A binary does not show its linker, so the link can warn of old binutils, but `run` cannot.
"""

import functools
import os
import re
import shutil
from collections.abc import Iterator

from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.toolchains import BINUTILS, PYTHON, TOOLCHAINS, Toolchain, parse_version
from shmprof.toolchain.execute import answer_of


def _misfit_in(banner: bytes, toolchain: Toolchain, subject: str) -> ShmprofError | None:
    found = re.search(toolchain.banner, banner)
    return toolchain.misfit(parse_version(found[1].decode()), subject) if found else None


@functools.cache
def linker_banner(compiler: tuple[str, ...]) -> bytes:
    """-B or `mold -run` can choose a linker unseen, so only the compiler knows which it uses."""
    # A compiler whose link fails deletes its output, which must not be the build's own a.out.
    return answer_of([*compiler, "-Wl,--version", "-o", f"{os.devnull}/none"]).stdout


def linker_misfit(compiler: list[str]) -> ShmprofError | None:
    banner = linker_banner(tuple(compiler))
    return _misfit_in(banner, BINUTILS, f"the linker of {compiler[0]} is from")


def assembler_misfit(compiler: list[str]) -> ShmprofError | None:
    """For a compiler that has failed to build libshmprof."""
    assembler = os.fsdecode(answer_of([*compiler, "-print-prog-name=as"]).stdout.strip())
    banner = answer_of([assembler, "--version"]).stdout if shutil.which(assembler) else b""
    return _misfit_in(banner, BINUTILS, f"the assembler of {compiler[0]} is from")


def python_misfit(path: str) -> ShmprofError | None:
    """This runs nothing. An interpreter's real file has its version in its name."""
    named = re.fullmatch(r"python(\d+\.\d+)\w?", os.path.basename(os.path.realpath(path)))
    return PYTHON.misfit(parse_version(named[1]), f"{path} is") if named else None


def misfits_on_path() -> Iterator[ShmprofError]:
    """Among the programs that a build gets when it names no version."""
    for toolchain in TOOLCHAINS:
        name, *arguments = toolchain.question.split()
        if path := shutil.which(name):
            banner = answer_of([path, *arguments]).stdout
            yield from filter(None, [_misfit_in(banner, toolchain, f"{path} is")])
