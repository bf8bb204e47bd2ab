"""
libshmprof as an object file: the one built with the package, or one built for another target.

That one is compiled on first use, with the user's cross compiler, into ~/.cache/shmprof.
"""

import glob
import hashlib
import os
import shutil
import subprocess
import tempfile

from shmprof.protocol.errors import ShmprofError
from shmprof.system.cache import cache_directory
from shmprof.toolchain import flags
from shmprof.toolchain.flags import INCLUDE, LIBRARY_NAME, LTO_TAIL_NAME, NATIVE
from shmprof.toolchain.versions import assembler_misfit

SOURCES = os.path.join(NATIVE, "source")
OBJECTS = {
    LIBRARY_NAME: ["core/*.c", "link/*.c", "memory/*.c", "formats/*.c", "formats/*/*.c"],
    flags.GCOV_NAME: ["formats/gcov/linked/*.c"],
    flags.CLANG_GCOV_NAME: ["formats/gcov/clang/*.c"],
    flags.STARTER_NAME: ["starter/starter.c", "starter/wrapped.c"],
    flags.EXPORTED_STARTER_NAME: ["starter/starter.c", "starter/exported.c"],
    flags.C11_STARTER_NAME: ["starter/c11.c"],
    flags.EXACT_NAME: ["exact/*.c"],
    flags.SPARE_NAME: ["spare/read_only.c"],
    flags.WRITABLE_SPARE_NAME: ["spare/writable.c"],
}
MACHINES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}

# Freestanding and without a stack protector, so that the compiler adds no call to libc.
_FLAGS = ["-std=gnu11", "-O2", "-fPIC", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-ffreestanding"]
_FLAGS += ["-fno-stack-protector", "-ftree-vectorize", "-r", "-nostdlib"]
# An object without these marks would switch control-flow protection off for the whole binary.
_MACHINE_FLAGS = {
    "x86_64": ["-fcf-protection=full"],
    "aarch64": ["-mbranch-protection=standard", "-mno-outline-atomics"],
}


def machine_of(target: str | None) -> str:
    name = target.partition("-")[0] if target else os.uname().machine
    if name not in MACHINES:
        raise ShmprofError(
            f"shmprof does not support the target {target or name}",
            "Build for x86-64 or aarch64 Linux.",
        )
    return MACHINES[name]


def library_command(
    compiler: list[str], machine: str, name: str, top: str = SOURCES, include: str = INCLUDE
) -> list[str]:
    """The command that builds the library from the sources in `top`, but for its output."""
    patterns = (os.path.join(glob.escape(top), pattern) for pattern in OBJECTS[name])
    sources = sorted(path for pattern in patterns for path in glob.glob(pattern))
    return [*compiler, *_FLAGS, *_MACHINE_FLAGS[machine], f"-I{include}", f"-I{top}", *sources]


def find_library(compiler: list[str], target: str | None, name: str = LIBRARY_NAME) -> str:
    """`compiler` is used only if `target` is another machine's, and must then compile for it."""
    machine = machine_of(target)
    if machine != machine_of(None):
        return _build_once(library_command(compiler, machine, name), name)
    path = os.path.join(NATIVE, name)
    if not os.path.exists(path):
        raise ShmprofError(f"{path} is missing", "Install shmprof again.")
    return path


def find_lto_tail(compiler: list[str]) -> str:
    source = os.path.join(SOURCES, "formats", "llvm", "tail.h")
    return _build_once([*compiler, "-flto=thin", "-fPIC", "-w", "-c", "-xc", source], LTO_TAIL_NAME)


def source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(glob.glob(os.path.join(glob.escape(SOURCES), "**/*.*"), recursive=True)):
        with open(path, "rb") as file:
            digest.update(file.read())
    return digest.hexdigest()


def _build_once(command: list[str], name: str) -> str:
    program = shutil.which(command[0])
    if program is None:
        raise ShmprofError(f"cannot build {name}: there is no {command[0]}", "Install it.")
    identity = [*command, os.path.realpath(program), os.stat(program).st_mtime, source_digest()]
    directory = os.path.join(_cache(), hashlib.sha256(ascii(identity).encode()).hexdigest()[:16])
    path = os.path.join(directory, name)
    if os.path.exists(path):
        return path
    os.makedirs(directory, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        output = os.path.join(scratch, name)
        result = subprocess.run(
            [*command, "-o", output], capture_output=True, text=True, errors="replace", check=False
        )
        if result.returncode:
            raise assembler_misfit(command[:1]) or ShmprofError(
                f"{command[0]} could not build {name}:\n{result.stderr.strip()}",
                "Check that it can compile C for this target.",
            )
        os.replace(output, path)
    return path


def _cache() -> str:
    if directory := cache_directory():
        return directory
    raise ShmprofError(
        "there is no private directory to build libshmprof in", "Set XDG_CACHE_HOME to one."
    )
