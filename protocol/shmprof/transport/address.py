"""Where the daemon listens. libshmprof looks in the same places, in the same order."""

import errno
import os
import socket

from shmprof.protocol.errors import NoDaemonError, ShmprofError

SYSTEM_SOCKET = "/run/shmprof/shmprof.sock"
MAX_PATH = 107


def named_socket(path: str | None) -> str | None:
    """The socket that the user asked for, by argument or through the environment."""
    return path or os.environ.get("SHMPROF_SOCKET") or None


def runtime_directory() -> str:
    return os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.geteuid()}"


def user_socket() -> str:
    return os.path.join(runtime_directory(), "shmprof", "shmprof.sock")


def check_length(path: str) -> None:
    if len(os.fsencode(path)) > MAX_PATH:
        raise ShmprofError(
            f"the socket path {path} is longer than {MAX_PATH} bytes", "Choose a shorter one."
        )


def connect(path: str | None, timeout: float) -> tuple[socket.socket, str]:
    """Connect to the named socket, or else to the first default one that answers."""
    named = named_socket(path)
    if named:
        return _connect(named, timeout), named
    failures = []
    for candidate in (user_socket(), SYSTEM_SOCKET):
        try:
            return _connect(candidate, timeout), candidate
        except NoDaemonError as error:
            failures.append(error.cause)
    raise NoDaemonError(
        ", and ".join(failures), "Start one with `shmprof daemon`, or name yours with --socket."
    )


def _connect(path: str, timeout: float) -> socket.socket:
    check_length(path)
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(timeout)
    try:
        connection.connect(path)
    except OSError as error:
        connection.close()
        raise _explain(path, error) from error
    return connection


def _explain(path: str, error: OSError) -> ShmprofError:
    start = f"Start one with `shmprof daemon --socket {path}`."
    if error.errno in (errno.ENOENT, errno.ENOTDIR):
        return NoDaemonError(f"there is no daemon at {path}", start)
    if error.errno == errno.ECONNREFUSED:
        return NoDaemonError(f"nobody listens at {path}, which is stale or not a socket", start)
    if error.errno == errno.EPROTOTYPE:
        return ShmprofError(f"{path} belongs to another program", "Check the socket's path.")
    return ShmprofError(
        f"cannot connect to {path}: {error.strerror or error}",
        "Check that the daemon runs, and that you may reach the socket and its directories.",
    )
