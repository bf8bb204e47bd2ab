"""The sockets that the daemon listens on."""

import contextlib
import os
import socket
import stat

from shmprof.protocol.errors import NoDaemonError, ShmprofError
from shmprof.transport import address

_BACKLOG = 4096


class Listener:
    """A listening socket. One that we bound is removed again on `close`."""

    def __init__(self, listening: socket.socket, attach_only: bool, bound: str | None) -> None:
        self.socket = listening
        self.attach_only = attach_only
        self._bound = bound and (os.path.abspath(bound), os.stat(bound).st_ino)
        listening.setblocking(False)
        # Accepted connections inherit this, and then tell the pid of each message's sender.
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)

    @classmethod
    def bind(cls, path: str, attach_only: bool) -> "Listener":
        address.check_length(path)
        listening = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        try:
            _make_directory(os.path.dirname(path))
            remove_if_stale(path)
            listening.bind(path)
            os.chmod(path, 0o666)  # peer credentials decide what each user may do
            listener = cls(listening, attach_only, path)
            listening.listen(_BACKLOG)
        except OSError as error:
            listening.close()
            raise ShmprofError(
                f"cannot listen on {path}: {error.strerror}",
                "Choose a socket in a directory that you may write to.",
            ) from error
        return listener

    def close(self) -> None:
        if self._bound:
            path, inode = self._bound
            with contextlib.suppress(OSError):
                if os.stat(path).st_ino == inode:
                    os.unlink(path)
        self.socket.close()


def _make_directory(path: str) -> None:
    if path and not os.path.isdir(path):
        _make_directory(os.path.dirname(path.rstrip("/")))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)
            os.chmod(path, 0o755)


def remove_if_stale(path: str) -> None:
    """Clear away a dead daemon's socket. Anything else at the path is an error."""
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise ShmprofError(f"{path} exists and is not a socket", "Choose another --socket.")
    try:
        address.connect(path, timeout=1)[0].close()
    except NoDaemonError:
        os.unlink(path)
    else:
        raise ShmprofError(
            f"a daemon is already listening on {path}", "Use that one, or choose another --socket."
        )
