"""Why a binary cannot attach, as far as its file shows."""

from shmprof.profile.binary import Binary
from shmprof.protocol.errors import ShmprofError


def find_obstacle(binary: Binary) -> ShmprofError | None:
    rebuild = "Build it with `shmprof cc --coverage clang ...` or `shmprof cargo --coverage ...`."
    if not binary.has_library:
        problem = "was not linked with shmprof" if binary.has_counters else "has no LLVM counters"
        return ShmprofError(f"{binary.path} {problem}", rebuild)
    if binary.has_counters and not binary.is_padded:
        return ShmprofError(
            f"the counters of {binary.path} are not padded to whole pages",
            "Link it with `shmprof cc`, or put `shmprof flags libs` after all other objects.",
        )
    return None
