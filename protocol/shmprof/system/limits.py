"""The resource limits of this process that are low enough to explain a failure."""

import errno
import resource
from typing import NamedTuple


class _Limit(NamedTuple):
    what: str
    option: str
    unit: int  # the bytes in one of bash's units, or 1 for a number of things
    plenty: int


_LIMITS = {
    resource.RLIMIT_NOFILE: _Limit("open files", "-n", 1, 256),
    resource.RLIMIT_FSIZE: _Limit("file size", "-f", 1024, 16 << 30),
    resource.RLIMIT_AS: _Limit("address space", "-v", 1024, 4 << 30),
    resource.RLIMIT_DATA: _Limit("data size", "-d", 1024, 4 << 30),
}
FILES = (resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE)
MEMORY = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
_CAUSES = {
    errno.EMFILE: (resource.RLIMIT_NOFILE,),
    errno.EFBIG: (resource.RLIMIT_FSIZE,),
    errno.ENOMEM: MEMORY,
}


def low_limits(kinds: tuple[int, ...] = tuple(_LIMITS)) -> str:
    """Such as "the limit of 64 on open files (`ulimit -n`)", or "" if none of them is low."""
    named = []
    for kind in kinds:
        limit, value = _LIMITS[kind], resource.getrlimit(kind)[0]
        if value != resource.RLIM_INFINITY and value < limit.plenty:
            amount = f"{value // limit.unit}{' KiB' * (limit.unit > 1)}"
            named.append(f"the limit of {amount} on {limit.what} (`ulimit {limit.option}`)")
    return " or ".join(named)


def limits_behind(code: int | None) -> str:
    """The same, of those that give this errno."""
    return low_limits(_CAUSES.get(code or 0, ()))
