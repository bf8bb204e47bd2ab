"""One owner for each file descriptor."""

import os
from typing import Self


class Descriptor:
    """Owns a file descriptor, and closes it once unless it is detached. It is not thread-safe."""

    __slots__ = ("_fd",)

    def __init__(self, fd: int) -> None:
        self._fd = fd

    def fileno(self) -> int:
        if self._fd < 0:
            raise ValueError("the descriptor has been closed or handed over")
        return self._fd

    def detach(self) -> int:
        fd, self._fd = self.fileno(), -1
        return fd

    def reopen(self, flags: int) -> "Descriptor":
        """Open the file again with a new open file description, which shares no locks."""
        return Descriptor(os.open(f"/proc/self/fd/{self.fileno()}", flags | os.O_NONBLOCK))

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self.detach())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
