"""The sockets that the daemon listens on."""

import contextlib
import os
import socket
import stat

from shmprof.daemon.config import Config
from shmprof.daemon.systemd import ServiceManager
from shmprof.protocol.errors import NoDaemonError, ShmprofError
from shmprof.transport import address

BACKLOG = 4096


class Listener:
    """Owns a listening socket, and its path if we bound it. Only the event loop may use it."""

    def __init__(self, listening: socket.socket, attach_only: bool, bound: str | None) -> None:
        self.socket = listening
        self.attach_only = attach_only
        self._bound = bound and (os.path.abspath(bound), os.stat(bound).st_ino)
        listening.setblocking(False)
        # Accepted connections inherit this option, which reports the pid of each message's sender.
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
            listening.listen(BACKLOG)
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


def main_socket(config: Config, manager: ServiceManager) -> str:
    for name, listening in manager.listeners:
        if name != "attach":
            return str(listening.getsockname())
    path = address.named_socket(config.socket)
    if path is None and os.path.isdir(address.runtime_directory()):
        path = address.user_socket()
    if path is None and os.geteuid() != 0 and not os.access("/run/shmprof", os.W_OK):
        raise ShmprofError(
            f"there is no runtime directory {address.runtime_directory()} for the socket",
            "Name one with --socket or SHMPROF_SOCKET.",
        )
    path = path or address.SYSTEM_SOCKET
    address.check_length(path)
    if os.path.abspath(path) == os.path.abspath(config.attach_socket or "."):
        raise ShmprofError(f"{path} cannot be both sockets", "Give --attach-socket its own path.")
    # Check the socket now, so a second daemon fails on that and not on the state directory.
    with contextlib.suppress(OSError):
        remove_if_stale(path)
    return path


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
