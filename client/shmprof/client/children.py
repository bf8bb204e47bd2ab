"""
Passing an attach on to the children that multiprocessing starts without a fork of this process.

Such a child first unpickles its parent's "preparation data". One more item there attaches it,
before it imports the main module. That is why multiprocessing.spawn.get_preparation_data is
wrapped. An environment variable would attach every other subprocess as well.
"""

import errno
import os
import sys

from shmprof.client.errors import record_loss

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The child does not have its parent's sys.path yet. It must keep running whatever fails here.
_IN_THE_CHILD = """
import sys
own_path, sys.path = sys.path, path
try:
    from shmprof.client.attachment import attach_child
    sys.path = own_path
    attach_child(connection and connection.detach(), options)
except Exception:
    sys.path = own_path
"""


class _ChildAttach:
    """
    Attaches the child that unpickles it. It owns a duplicate of the connection, and is created and
    closed under the attach lock.
    """

    def __init__(self, options: "dict[str, Any]", connection: int) -> None:
        self._options = options
        self._fd = os.dup(connection) if connection >= 0 else None
        self._identity = self._identity_now()

    def _identity_now(self) -> tuple[int, int] | None:
        """The program may have closed the descriptor, and reused its number."""
        if self._fd is None:
            return None
        try:
            status = os.fstat(self._fd)
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def _open_fd(self) -> int | None:
        return self._fd if self._identity_now() == self._identity else None

    def close(self) -> None:
        if (fd := self._open_fd()) is not None:
            os.close(fd)

    def __reduce__(self) -> tuple[object, ...]:
        from multiprocessing import context, reduction

        connection = None
        if (fd := self._open_fd()) is not None and context.get_spawning_popen():
            connection = reduction.DupFd(fd)
        elif not self._options["socket"] and not self._options["waits"]:
            record_loss(
                errno.EBADF,
                "cannot measure a child of multiprocessing: there is no socket or connection to "
                "hand to it. Attach through one, or use the start method fork",
            )
            return tuple, ()  # which does nothing in the child
        path = [entry for entry in sys.path if type(entry) is str]
        names = {"path": path, "connection": connection, "options": self._options}
        return exec, (_IN_THE_CHILD, names)


_child_attach: _ChildAttach | None = None
_is_installed = False


def pass_on(options: "dict[str, Any]", connection: int) -> None:
    """`options` are for `attach`. Without a socket among them, children get the connection."""
    global _child_attach, _is_installed  # noqa: PLW0603
    withdraw()
    try:
        from multiprocessing import spawn

        _child_attach = _ChildAttach(options, -1 if options["socket"] else connection)
    except (ImportError, OSError):  # a sandbox that causes this could not start a child either
        return
    if _is_installed:
        return
    stock = spawn.get_preparation_data

    def get_preparation_data(*arguments: "Any", **keywords: "Any") -> "dict[str, Any]":
        data = stock(*arguments, **keywords)
        return data | {"shmprof": _child_attach} if _child_attach else data

    spawn.get_preparation_data = get_preparation_data
    _is_installed = True


def withdraw() -> None:
    global _child_attach
    previous, _child_attach = _child_attach, None
    if previous:
        previous.close()
