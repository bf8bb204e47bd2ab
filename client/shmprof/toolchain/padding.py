"""The check after a link: do the counters fill whole pages?"""

import os

from shmprof.elf.binary import Binary
from shmprof.protocol.errors import ShmprofError
from shmprof.toolchain.readiness import find_strays


def require_padding(binary: Binary, has_old_linker: bool) -> None:
    """Remove a binary that could never attach, so that the build does not take it as done."""
    if not binary.is_padded:
        os.unlink(binary.path)
        cause = f"the counters of {binary.path} do not fill whole pages, so it could never attach"
        if has_old_linker:
            raise ShmprofError(cause, "Use a newer linker, or remove --gc-sections.")
        raise ShmprofError(
            cause,
            "Something puts instrumented code after libshmprof.o: remove the linker script or "
            "the section sorting that reorders __llvm_prf_cnts.",
        )
    if obstacle := find_strays(binary):
        os.unlink(binary.path)
        raise obstacle
