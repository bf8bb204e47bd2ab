"""A failed attach raises AttachError. Every other failure is written to SHMPROF_LOG."""

from shmprof.client import _native
from shmprof.protocol.errors import ShmprofError


class AttachError(ShmprofError):
    """The process is as it was before the call. `errno` is the code that a C program would get."""

    def __init__(self, errno: int, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.errno = errno

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.errno, self.cause, self.remedy)


def without_errno(line: str) -> str:
    """Strip the errno suffix from a line of libshmprof's log."""
    return line.rpartition(" (errno ")[0] or line


def log(errno: int, text: str) -> None:
    _native.report(errno, text.replace("\0", "?").encode(errors="backslashreplace"))


def record_loss(errno: int, text: str) -> None:
    """Log the failure, and record the named loss `dropped` in the region."""
    _native.drop()
    log(errno, text)
