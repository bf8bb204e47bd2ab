"""The errors that shmprof raises on purpose."""

__all__ = ["NoDaemonError", "RefusedError", "ShmprofError"]


class ShmprofError(Exception):
    """A failure with a cause that the user can act on."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}. {remedy}" if remedy else cause)
        self.cause = cause
        self.remedy = remedy


class MalformedError(ShmprofError):
    """Bytes from a peer, a region or a file do not follow their format."""


class VersionError(MalformedError):
    """Data is in a version of its format that this release does not know."""

    def __init__(self, what: str, found: int, known: int) -> None:
        super().__init__(
            f"{what} has version {found}, and this shmprof knows up to {known}", "Upgrade shmprof."
        )


class NoDaemonError(ShmprofError):
    """No daemon answers at a socket."""


class RefusedError(ShmprofError):
    """The daemon will not do what was asked. A C client returns `errno`, negated."""

    def __init__(self, errno: int, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.errno = errno
