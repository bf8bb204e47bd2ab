"""Attaching this process, and detaching it."""

import errno
import os
import sys
from _thread import RLock

from shmprof.client import _native, children
from shmprof.client.arguments import descriptor, encode, encode_labels
from shmprof.client.body import process_body
from shmprof.client.errors import AttachError, log, without_errno
from shmprof.client.hooks import Monitoring, Tracing, choose_hooks
from shmprof.client.scope import find_roots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from shmprof.client.arguments import HasFileno
    from shmprof.client.scope import Sources

    Settings = tuple[tuple[str, ...] | None, bool, bool]  # the roots, branch and counts


class _State:
    lock = RLock()
    settings: "Settings | None" = None
    hooks: Tracing | Monitoring | None = None


def _after_fork() -> None:
    _State.lock = RLock()
    _native.after_fork()


os.register_at_fork(after_in_child=_after_fork)


def attach(
    socket: "str | os.PathLike[str] | None" = None,
    fd: "int | HasFileno | None" = None,
    name: str | None = None,
    labels: "Mapping[str, object] | None" = None,
    source: "Sources | None" = None,
    branch: bool = False,
    counts: bool = False,
) -> None:
    """
    From now on, keep this process's coverage and named counters in a daemon's shared memory. That
    includes its threads, its forks and the children that multiprocessing starts.

    The daemon is the one at `socket`, or behind the connection `fd`, or else the default one. The
    counts are kept under `name` and `labels`. `source` is the directories, files or packages to
    measure: by default all but the standard library and installed packages, and with [] nothing.
    `branch` adds branches, and `counts` counts every execution, which costs more.

    Calling it again changes any of these. A failure raises AttachError and changes nothing.
    """
    if socket is not None and fd is not None:
        raise AttachError(errno.EINVAL, "both a socket and a descriptor are given", "Give one.")
    settings = (find_roots(source), bool(branch), bool(counts))
    number = -1 if fd is None else descriptor(fd)
    with _State.lock:
        _attach(encode(socket), number, encode(name), encode_labels(labels), settings)
        _pass_on(settings)


def detach() -> None:
    """Stop measuring, and leave the region. What named counters count next goes to the next one."""
    with _State.lock:
        _stop()
        children.withdraw()
        _native.detach()


def attach_child(fd: int | None, options: "dict[str, Any]") -> None:
    """In a child of multiprocessing."""
    try:
        with _State.lock:
            number = -1 if fd is None else fd
            settings = options["settings"]
            _attach(options["socket"] or None, number, options["name"], options["labels"], settings)
            _pass_on(settings)
    except AttachError as error:
        _log(error)
    finally:
        if fd is not None:
            os.close(fd)


def attach_at_startup() -> None:
    """As `shmprof run --python` says through the environment."""
    words = os.environ["SHMPROF_PYTHON"].split(",")
    sources = os.environ.get("SHMPROF_PYTHON_SOURCE")
    roots = tuple(sorted(set(map(os.path.realpath, sources.split(":"))))) if sources else None
    settings = (roots, "branch" in words, "counts" in words)
    on_signal, retries = _native.is_waiting()
    try:
        if on_signal or retries:  # libshmprof attaches, with all that has been measured by then
            _start(settings, choose_hooks(*settings[1:]))
            if not on_signal:
                _native.attach(None, -1, None, None)
            return
        _attach(None, -1, None, None, settings)
        if os.environ.get("SHMPROF_FD"):  # which multiprocessing would close
            _pass_on(settings)
    except AttachError as error:
        _log(error)


def _log(error: AttachError) -> None:
    """What comes from libshmprof is in the log already."""
    if error.remedy:
        log(error.errno, str(error))


def _attach(
    socket: bytes | None, fd: int, name: bytes | None, labels: bytes | None, settings: "Settings"
) -> None:
    roots, branch, counts = settings
    hooks = None if roots == () else choose_hooks(branch, counts)
    before = _native.attachment()
    if before and socket is None and fd < 0:
        socket = before[1] or None
    code, line = _native.attach(socket, fd, name, labels)
    if code:
        raise AttachError(code, without_errno(line))
    if (settings, before) == (_State.settings, _native.attachment()):
        return
    try:
        _start(settings, hooks)
    except BaseException:
        if not before:
            _native.detach()
        raise


def _start(settings: "Settings", hooks: Tracing | Monitoring | None) -> None:
    _stop()
    program = os.fsencode(sys.executable or "python")
    _native.open_module(program, process_body(settings[0]), False, 1, 0)
    _State.settings, _State.hooks = settings, hooks
    if hooks is None:
        return
    try:
        from shmprof.client import measuring
        from shmprof.client.catalogue import Catalogue

        measuring.start(hooks, Catalogue(*settings))
    except BaseException as error:
        _stop()
        if not isinstance(error, Exception):
            raise
        raise AttachError(
            errno.EPERM,
            f"cannot start measuring: {error!r}",
            "Check the program's audit hooks, and that its sandbox lets it read its own code.",
        ) from error


def _stop() -> None:
    hooks, _State.hooks, _State.settings = _State.hooks, None, None
    if hooks:
        hooks.stop()


def _pass_on(settings: "Settings") -> None:
    if attachment := _native.attachment():
        _, socket, connection, name, labels = attachment
        options = {"socket": socket, "name": name, "labels": labels, "settings": settings}
        children.pass_on(options, connection)
