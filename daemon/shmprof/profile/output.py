"""Writing a file completely or not at all."""

import contextlib
import os
import stat

from shmprof.protocol.errors import ShmprofError

StrPath = str | os.PathLike[str]


def replace_file(path: StrPath, data: bytes | memoryview, mode: int = 0o666) -> None:
    temporary = os.path.join(os.path.dirname(path), f".shmprof-{os.urandom(6).hex()}")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def sync_directory(path: StrPath) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def write_output(path: StrPath, data: bytes | memoryview) -> None:
    """
    Write a file that the user named. A link is followed and an old file keeps its mode. A pipe or a
    device, and standard output as `-`, are written to and never replaced.
    """
    try:
        if os.fspath(path) in ("-", "/dev/stdout"):
            with open(1, "wb", closefd=False) as file:
                file.write(data)
        elif not os.path.exists(path):
            replace_file(_resolve(path), data)
        elif stat.S_ISREG(mode := os.stat(path).st_mode):
            replace_file(_resolve(path), data, stat.S_IMODE(mode))
        else:
            with open(path, "wb") as file:
                file.write(data)
    except OSError as error:
        raise _unwritable(path, error.strerror or str(error)) from error


def check_output(path: StrPath) -> None:
    """Fail now, before work whose result could not be saved."""
    if os.path.isdir(path):
        raise _unwritable(path, "Is a directory")
    if os.fspath(path) == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        return
    directory = os.path.dirname(_resolve(path))
    if not os.path.isdir(directory):
        raise _unwritable(path, "No such directory")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise _unwritable(path, "Its directory is not writable")


def _resolve(path: StrPath) -> str:
    """Like realpath, but `new/` stays a directory."""
    return os.path.realpath(path) + ("/" if os.fspath(path).endswith("/") else "")


def _unwritable(path: StrPath, reason: str) -> ShmprofError:
    return ShmprofError(
        f"cannot write {path}: {reason}",
        "Name a file in a directory that you may write to and that has room.",
    )
