"""
Build libshmprof, the Python extension and the kernels into the package. hatchling calls this for a
wheel, and `make` runs it directly, with warnings as errors. The hook of `shmprof-client`, in
client/wheel-parts, uses parts of it.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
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

PLATFORM = {"pure_python": False, "tag": f"py3-none-{sysconfig.get_platform().replace('-', '_')}"}

# Every start of Python runs this line, so without the variable it opens no file.
_PTH = 'import os; os.environ.get("SHMPROF_PYTHON") and __import__("{}").start_from_site()\n'
_HEADERS = [f"-I{ROOT / 'client/c'}", f"-I{ROOT / 'protocol/include'}"]


def build(extra_flags: list[str]) -> None:
    """The sources go into the package too, for targets other than this machine."""
    compiler = _set_up()
    from shmprof.toolchain import flags, library
    from shmprof.toolchain.go import tools

    shutil.rmtree(flags.NATIVE, ignore_errors=True)
    shutil.copytree(ROOT / "client/c/include", flags.INCLUDE)
    elsewhere = shutil.ignore_patterns("include", "python", "scan")
    shutil.copytree(ROOT / "client/c", library.SOURCES, ignore=elsewhere)
    shutil.copytree(ROOT / "protocol/include", library.SOURCES, dirs_exist_ok=True)
    shutil.copytree(ROOT / "client/go", tools.CLIENT)

    for name in library.OBJECTS:
        command = library.library_command(compiler, library.machine_of(None), name)
        _compile(compiler, [*command, *extra_flags], os.path.join(flags.NATIVE, name))
    built = os.path.join(flags.NATIVE, flags.LIBRARY_NAME)
    _link_extension([*compiler, *extra_flags], built, EXTENSION)

    command = [*compiler, *KERNEL_FLAGS, f"-I{library.SOURCES}", *WARNINGS, *extra_flags]
    _link([*command, *map(str, sorted((ROOT / "daemon/c").glob("*.c"))), "-lm"], KERNELS)
    _link([*command, *map(str, sorted((ROOT / "client/c/scan").glob("*.c")))], SCANNER)


def build_extension(output: Path) -> None:
    """The Python extension alone, leaving nothing in the tree."""
    compiler = _set_up()
    from shmprof.toolchain import flags, library

    sources, include = str(ROOT / "client/c"), str(ROOT / "client/c/include")
    name, machine = flags.LIBRARY_NAME, library.machine_of(None)
    command = library.library_command(compiler, machine, name, sources, include)
    with tempfile.TemporaryDirectory() as scratch:
        _compile(compiler, [*command, *_HEADERS], os.path.join(scratch, name))
        _link_extension(compiler, os.path.join(scratch, name), output)


def write_start_files(top: Path, distribution: str) -> None:
    """What lets SHMPROF_PYTHON alone start measuring. Each distribution has names of its own."""
    module = f"_{distribution}_start"
    shutil.copyfile(ROOT / "client/shmprof/client/boot/_shmprof_start.py", top / f"{module}.py")
    (top / f"{distribution}.pth").write_text(_PTH.format(module))


def _set_up() -> list[str]:
    """Make the tree importable, and return the compiler."""
    sys.path[:0] = [str(ROOT / "client"), str(ROOT / "protocol")]
    compiler = shlex.split(os.environ.get("SHMPROF_BUILD_CC", "cc"))
    if shutil.which(compiler[0]) is None:
        sys.exit(f"shmprof needs a C compiler to install, and there is no {compiler[0]}.")
    return compiler


def _compile(compiler: list[str], command: list[str], output: str) -> None:
    from shmprof.toolchain import versions

    result = subprocess.run([*command, *WARNINGS, "-o", output], check=False)
    if result.returncode and (misfit := versions.assembler_misfit(compiler)):
        sys.exit(f"shmprof cannot be installed: {misfit}")
    result.check_returncode()


def _link_extension(compiler: list[str], library: str, output: Path) -> None:
    sources = map(str, sorted((ROOT / "client/c/python").glob("*.c")))
    _link([*compiler, *EXTENSION_FLAGS, *_HEADERS, *WARNINGS, *sources, library], output)


def _link(command: list[str], output: Path) -> None:
    """A running process that has the old file mapped must not see it change."""
    output.unlink(missing_ok=True)
    subprocess.run([*command, "-o", output], check=True)


class BuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build([])
        self._scratch = tempfile.TemporaryDirectory()
        write_start_files(top := Path(self._scratch.name), "shmprof")
        build_data["force_include"] |= {str(path): path.name for path in top.iterdir()}
        build_data.update(PLATFORM)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


if __name__ == "__main__":
    build(["-Werror"])
