"""The check after a link: do the counters fill whole pages?"""

import os

from shmprof.profile.binary import inspect_binary
from shmprof.protocol.errors import ShmprofError
from shmprof.toolchain.readiness import find_strays


def is_unpadded(output: str) -> bool:
    binary = inspect_binary(output)
    return binary is not None and not binary.is_padded


def require_padding(output: str) -> None:
    """Remove a binary that could never attach, so that the build does not take it as done."""
    binary = inspect_binary(output)
    if binary and not binary.is_padded:
        os.unlink(output)
        raise ShmprofError(
            f"the counters of {output} do not fill whole pages, so it could never attach",
            "Something puts instrumented code after libshmprof.o: remove the linker script or "
            "the section sorting that reorders __llvm_prf_cnts.",
        )
    if binary and (obstacle := find_strays(binary)):
        os.unlink(output)
        raise obstacle
