"""The one error that an attach raises."""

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
