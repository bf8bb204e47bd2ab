"""Mapping a profile to a binary's source lines, which is left to llvm-cov."""

import os
import tempfile

from shmprof.formats.llvm import llvm_tools
from shmprof.formats.llvm.profdata import encode_profdata
from shmprof.formats.llvm.profile import Profile, merge_profiles
from shmprof.profile.binary import COVERAGE_MAP, Binary

# The first LLVM that reads each version of the coverage map, which counts from 0.
_FIRST_READER = {5: 13, 6: 18}
_OLDEST = 14


def export(binary: Binary, profile: Profile, *options: str) -> bytes:
    tool = find_llvm_cov(binary)
    with tempfile.TemporaryDirectory(prefix="shmprof-") as directory:
        profdata = os.path.join(directory, "profile.profdata")
        with open(profdata, "wb") as file:
            file.write(encode_profdata(merge_profiles([profile])[0]))
        return llvm_tools.run(tool, binary, "export", f"-instr-profile={profdata}", *options)


def find_llvm_cov(binary: Binary) -> llvm_tools.Tool:
    map_version = int.from_bytes(binary.read(COVERAGE_MAP, 16)[12:], "little")
    needed = max(_OLDEST, _FIRST_READER.get(map_version, llvm_tools.compiler_of(binary)))
    return llvm_tools.find("llvm-cov", binary, needed)
