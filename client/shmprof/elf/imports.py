"""What a binary's use of other code means for its threads and its counts."""

import re

from shmprof.elf.binary import Binary
from shmprof.elf.symbols import DYNAMIC, STATIC, find_symbols

# Why no module of a process may have lanes, by the functions that show it.
_HAZARDS = {
    r"__(?:a|hwa|m|t)san_init": "a sanitizer starts its threads",
    r"timer_create|mq_notify|getaddrinfo_a|(?:aio_(?:read|write|fsync)|lio_listio)(?:64)?": (
        "it calls {}, for which libc can start threads that get no lane"
    ),
    r"GC_init|GC_malloc": "it calls {}, and that garbage collector would scan all the lanes",
}
_RETURNING_TWICE = r"_?_?(?:sig)?longjmp(?:_chk)?|setcontext"


def uses(binary: Binary, pattern: str) -> list[str]:
    """The matching functions that it imports or exports, or if it is static, that it has."""
    whole_name = re.compile(rf"(?=({pattern})\0)".encode())
    table = DYNAMIC if binary.is_library or ".interp" in binary.sections else STATIC
    return sorted({name for name, _ in find_symbols(binary, whole_name, table)})


def find_hazardous_call(binary: Binary) -> str | None:
    """A thread that libc starts by itself keeps its creator's lane, whichever module it runs in."""
    for name in uses(binary, "|".join(_HAZARDS)):
        return next(why for one, why in _HAZARDS.items() if re.fullmatch(one, name)).format(name)
    # Only an executable's own calls of this one are wrapped.
    if binary.is_library and uses(binary, "thrd_create"):
        return "it is a library that calls thrd_create, whose threads would get no lane"
    return None


def can_return_twice(binary: Binary) -> bool:
    """A line after such a call runs more often than the call, as if threads had raced."""
    return bool(uses(binary, _RETURNING_TWICE))
