"""What a link needs so that its result can attach."""

import os
import subprocess

from shmprof.profile.gcc_binary import KNOWN_GCCS
from shmprof.protocol.errors import ShmprofError
from shmprof.toolchain import flags
from shmprof.toolchain.execute import output_of
from shmprof.toolchain.invocation import Invocation
from shmprof.toolchain.library import DIRECTORIES, find_library


def additions(invocation: Invocation, has_gcov: bool) -> tuple[list[str], list[str]]:
    """The words that go before the user's, whose own choices then win, and those that go last."""
    compiler, target = invocation.target_compiler, invocation.target
    first, last = [flags.BUILD_ID_OPTION], [flags.LINKER_OPTIONS, find_library(compiler, target)]
    if has_gcov:
        _require_known_gcc(invocation)
        first += _gathering_options(invocation)
        objects = [find_library(compiler, target, flags.GCOV_NAME)]
        objects += [name for name in invocation.inputs if name.endswith("libgcov.a")] or ["-lgcov"]
        last += [flags.GCOV_LINKER_OPTIONS, *objects]
    return first, last


def _require_known_gcc(invocation: Invocation) -> None:
    program = invocation.compiler[-1]
    if not invocation.is_gcc:
        return
    major = output_of([program, "-dumpversion"])[1].strip().partition(b".")[0]
    if major.isdigit() and int(major) not in KNOWN_GCCS:
        raise ShmprofError(
            f"{program} is GCC {int(major)}, and this shmprof knows the counters of GCC "
            f"{KNOWN_GCCS[0]} to {KNOWN_GCCS[-1]}",
            "Build with one of those, or upgrade shmprof.",
        )


def _gathering_options(invocation: Invocation) -> list[str]:
    """Each linker has its own way to sort sections. -B or `mold -run` can choose one unseen."""
    question = [*invocation.target_compiler, "-Wl,--version"]
    banner = subprocess.run(question, capture_output=True, check=False).stdout
    sections = os.path.join(DIRECTORIES[flags.GCOV_NAME], "sections")
    if banner.startswith(b"mold"):
        return ["-Wl,--unique=.bss.__gcov*"]
    if banner.startswith(b"GNU gold"):
        return ["-Xlinker", f"--section-ordering-file={sections}.order"]
    return ["-Xlinker", f"--script={sections}.ld"]
