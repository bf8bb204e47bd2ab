"""Room on the state's disk that is kept for deleting, since a database must write to delete."""

import contextlib
import os
import shutil
from collections.abc import Iterator

_LEAST_SIZE = 4 << 20  # as much as a database's log holds before it is copied back
_SHARE_OF_DATA = 1 / 200  # deleting writes about 2.3 MB of SQLite's bookkeeping for each GB
_MOST_OF_DISK = 1 / 8


class Reserve:
    """Owns a file that only takes up room. One thread at a time may use it."""

    def __init__(self, path: str, database: str) -> None:
        self._path = path
        self._database = database

    def _size(self, disk: int) -> int:
        data = os.path.getsize(self._database) if os.path.exists(self._database) else 0
        return int(min(_LEAST_SIZE + data * _SHARE_OF_DATA, disk * _MOST_OF_DISK))

    def release_if_needed(self) -> None:
        disk = shutil.disk_usage(os.path.dirname(self._path))
        if disk.free < self._size(disk.total):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._path)

    def restore(self) -> None:
        """Take as much of the room as there is. A daemon works without it, so this never raises."""
        with contextlib.suppress(OSError), open(self._path, "ab", opener=_private) as file:
            disk = shutil.disk_usage(self._path)
            held, wanted = file.tell(), self._size(disk.total)
            if held > wanted:
                file.truncate(wanted)
            elif more := min(wanted - held, disk.free):
                os.posix_fallocate(file.fileno(), held, more)

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        self.release_if_needed()
        try:
            yield
        finally:
            self.restore()


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
