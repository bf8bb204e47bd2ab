"""How a failure is told: an attach raises one error, and all else goes to SHMPROF_LOG."""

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
    """A line of libshmprof's log, as a message."""
    return line.rpartition(" (errno ")[0] or line


def log(errno: int, text: str) -> None:
    _native.report(errno, text.replace("\0", "?").encode(errors="backslashreplace"))


def record_loss(errno: int, text: str) -> None:
    """Snapshots then have the named loss `dropped`."""
    _native.drop()
    log(errno, text)
