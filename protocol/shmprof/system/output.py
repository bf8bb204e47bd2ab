"""Writing a file completely or not at all."""

import contextlib
import os
import stat
from collections.abc import Iterable

from shmprof.protocol.errors import ShmprofError

StrPath = str | os.PathLike[str]


def _temporary_beside(path: StrPath) -> str:
    return os.path.join(os.path.dirname(path), f".shmprof-{os.urandom(6).hex()}")


def replace_file(
    path: StrPath, data: bytes | memoryview, mode: int = 0o666, sync: bool = True
) -> None:
    temporary = _temporary_beside(path)
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            if sync:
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


def write_tree(directory: str, files: Iterable[tuple[str, bytes]]) -> None:
    """
    Put each file at its path under `directory`, which neither `..` nor a link can lead out of. No
    old file is replaced until all the new ones have been written, and none is kept in memory.
    """
    written: dict[str, str] = {}
    target = directory
    try:
        for path, data in files:
            if (target := _place_under(directory, path)) in written:
                raise ShmprofError(f"two files would be {target}", "Export one build at a time.")
            os.makedirs(os.path.dirname(target), exist_ok=True)
            written[target] = _temporary_beside(target)
            with open(written[target], "xb") as file:
                file.write(data)
        for target in list(written):
            os.replace(written[target], target)
            del written[target]
    except OSError as error:
        raise ShmprofError(
            f"cannot write {target}: {error.strerror}",
            "Name a directory that you may write to and that has room.",
        ) from error
    finally:
        for temporary in written.values():
            with contextlib.suppress(OSError):
                os.unlink(temporary)


def _place_under(directory: str, path: str) -> str:
    root = os.path.realpath(directory)
    parent, name = os.path.split(os.path.normpath(f"/./{path}"))
    parent = os.path.realpath(root + parent)
    if os.path.commonpath([root, parent]) != root:
        raise ShmprofError(
            f"a link would lead {path} out of {directory}", "Name an empty directory."
        )
    return os.path.join(parent, name)


def check_directory(path: str) -> None:
    """Like `check_output`, for a directory that need not exist yet."""
    if path in ("", "-") or (os.path.lexists(path) and not os.path.isdir(path)):
        raise ShmprofError(
            f"this output is a directory of files, and {path!r} is not one", "Name a directory."
        )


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
