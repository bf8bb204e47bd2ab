"""Why a binary cannot attach, as far as its file shows."""

from shmprof.profile.binary import Binary
from shmprof.profile.gcc_binary import gcov_marks, stray_functions
from shmprof.protocol.errors import ShmprofError


def is_instrumented(binary: Binary) -> bool:
    return binary.has_counters or bool(gcov_marks(binary) or stray_functions(binary))


def find_obstacle(binary: Binary) -> ShmprofError | None:
    rebuild = (
        "Build it with `shmprof cc --coverage COMPILER ...` or `shmprof cargo --coverage ...`."
    )
    if not binary.has_library:
        problem = "was not linked with shmprof" if is_instrumented(binary) else "has no counters"
        return ShmprofError(f"{binary.path} {problem}", rebuild)
    if not binary.is_padded:
        return ShmprofError(
            f"the counters of {binary.path} are not padded to whole pages",
            "Link it with `shmprof cc`, or put `shmprof flags libs` after all other objects.",
        )
    return find_strays(binary)


def find_strays(binary: Binary) -> ShmprofError | None:
    strays = stray_functions(binary)
    if not strays:
        return None
    more = f" and {len(strays) - 1} more" if len(strays) > 1 else ""
    return ShmprofError(
        f"in {binary.path}, GCC's counters for {strays[0]}{more} lie among other data, "
        "so it could never attach",
        "Compile and link every instrumented object with `shmprof cc`, or add -fdata-sections to "
        "its flags.",
    )
