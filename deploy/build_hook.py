"""
Build libshmprof, the Python extension and the kernels into the package. hatchling calls this for a
wheel, and `make` runs it directly, with warnings as errors.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent.parent
WARNINGS = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Wstrict-prototypes"]

# One file for every Python version, built without Python's headers: see client/c/python/capi.h.
EXTENSION = ROOT / "client/shmprof/client/_native.abi3.so"
EXTENSION_FLAGS = ["-std=gnu11", "-O2", "-fPIC", "-fno-plt", "-D_GNU_SOURCE", "-shared", "-pthread"]
EXTENSION_FLAGS += ["-Wl,-z,nodelete"]

KERNELS = ROOT / "daemon/shmprof/profile/libkernels.so"
SCANNER = ROOT / "client/shmprof/elf/libscan.so"
KERNEL_FLAGS = ["-std=gnu11", "-O3", "-fPIC", "-fno-semantic-interposition", "-shared"]


def build(extra_flags: list[str]) -> None:
    """The sources go into the package too, for targets other than this machine."""
    sys.path[:0] = [str(ROOT / "client"), str(ROOT / "protocol")]
    from shmprof.toolchain import flags, library, versions
    from shmprof.toolchain.go import tools

    shutil.rmtree(flags.NATIVE, ignore_errors=True)
    shutil.copytree(ROOT / "client/c/include", flags.INCLUDE)
    elsewhere = shutil.ignore_patterns("include", "python", "scan")
    shutil.copytree(ROOT / "client/c", library.SOURCES, ignore=elsewhere)
    shutil.copytree(ROOT / "protocol/include", library.SOURCES, dirs_exist_ok=True)
    shutil.copytree(ROOT / "client/go", tools.CLIENT)

    compiler = shlex.split(os.environ.get("SHMPROF_BUILD_CC", "cc"))
    if shutil.which(compiler[0]) is None:
        sys.exit(f"shmprof needs a C compiler to install, and there is no {compiler[0]}.")
    for name in library.OBJECTS:
        command = library.library_command(compiler, library.machine_of(None), name)
        output = os.path.join(flags.NATIVE, name)
        result = subprocess.run([*command, *WARNINGS, *extra_flags, "-o", output], check=False)
        if result.returncode and (misfit := versions.assembler_misfit(compiler)):
            sys.exit(f"shmprof cannot be installed: {misfit}")
        result.check_returncode()

    command = [*compiler, *EXTENSION_FLAGS, f"-I{library.SOURCES}", *WARNINGS, *extra_flags]
    command += map(str, sorted((ROOT / "client/c/python").glob("*.c")))
    command.append(os.path.join(flags.NATIVE, flags.LIBRARY_NAME))
    _link(command, EXTENSION)

    command = [*compiler, *KERNEL_FLAGS, f"-I{library.SOURCES}", *WARNINGS, *extra_flags]
    _link([*command, *map(str, sorted((ROOT / "daemon/c").glob("*.c"))), "-lm"], KERNELS)
    _link([*command, *map(str, sorted((ROOT / "client/c/scan").glob("*.c")))], SCANNER)


def _link(command: list[str], output: Path) -> None:
    """A running process that has the old file mapped must not see it change."""
    output.unlink(missing_ok=True)
    subprocess.run([*command, "-o", output], check=True)


class BuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build([])
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"


if __name__ == "__main__":
    build(["-Werror"])
