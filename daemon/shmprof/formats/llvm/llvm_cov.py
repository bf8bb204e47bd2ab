"""Finding an llvm-cov that can read a binary, and running it."""

import functools
import glob
import os
import re
import shutil
import subprocess
import tempfile

from shmprof.formats.llvm.profdata import encode_profdata
from shmprof.formats.llvm.profile import Profile, merge_profiles
from shmprof.profile.binary import COVERAGE_MAP, Binary
from shmprof.protocol.errors import ShmprofError

# The first LLVM that reads each version of the coverage map, which counts from 0.
_FIRST_READER = {5: 13, 6: 18}
_OLDEST = 14


def export(binary: Binary, profile: Profile, *options: str) -> bytes:
    tool = find_llvm_cov(binary)
    with tempfile.TemporaryDirectory(prefix="shmprof-") as directory:
        profdata = os.path.join(directory, "profile.profdata")
        with open(profdata, "wb") as file:
            file.write(encode_profdata(merge_profiles([profile])[0]))
        command = [tool, "export", f"-instr-profile={profdata}", *options]
        # Without a server's address, llvm-cov looks for nothing on the network.
        result = subprocess.run(
            [*command, os.path.abspath(binary.path)],
            capture_output=True,
            env=os.environ | {"DEBUGINFOD_URLS": ""},
            check=False,
        )
    if result.returncode:
        raise ShmprofError(
            f"{tool} failed on {binary.path}: {result.stderr.decode(errors='replace').strip()}",
            "Set LLVM_COV to the llvm-cov of the compiler that built it.",
        )
    return result.stdout


def find_llvm_cov(binary: Binary) -> str:
    """$LLVM_COV, or the compiler's own version, or else the newest."""
    if chosen := os.environ.get("LLVM_COV"):
        if shutil.which(chosen) is None:
            raise ShmprofError(
                f"LLVM_COV names {chosen}, which cannot be run", "Correct or unset it."
            )
        return chosen
    installed = _installed(os.environ.get("PATH", os.defpath))
    compilers = re.findall(rb"clang version (\d+)", binary.read(".comment"))
    own = max(map(int, compilers), default=None)
    map_version = int.from_bytes(binary.read(COVERAGE_MAP, 16)[12:], "little")
    needed = max(_OLDEST, _FIRST_READER.get(map_version, own or 0))
    usable = {major: path for major, path in installed.items() if major >= needed}
    if not usable:
        found = ", ".join(map(str, sorted(installed))) or "none"
        raise ShmprofError(
            f"{binary.path} needs llvm-cov {needed} or later (found: {found})",
            "Install it (Debian's llvm-N, or rustup's llvm-tools), or set LLVM_COV.",
        )
    return usable.get(own or 0) or usable[max(usable)]


@functools.cache
def _installed(search_path: str) -> dict[int, str]:
    rustup = os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup")
    patterns = [
        os.path.join(glob.escape(one), "llvm-cov*") for one in search_path.split(":") if one
    ]
    patterns.append(os.path.join(glob.escape(rustup), "toolchains/*/lib/rustlib/*/bin/llvm-cov"))
    installed: dict[int, str] = {}
    for path in (path for pattern in patterns for path in sorted(glob.glob(pattern))):
        named = re.fullmatch(r"llvm-cov(?:-(\d+))?", os.path.basename(path))
        if named and os.access(path, os.X_OK) and (major := int(named[1] or _ask_version(path))):
            installed.setdefault(major, path)
    return installed


def _ask_version(path: str) -> int:
    try:
        answer = subprocess.run([path, "--version"], capture_output=True, check=False).stdout
    except OSError:
        return 0
    found = re.search(rb"LLVM version (\d+)", answer)
    return int(found[1]) if found else 0
