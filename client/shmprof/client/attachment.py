"""Attaching this process, and detaching it."""

import errno
import os
from _thread import RLock

from shmprof.client import _native, children
from shmprof.client.arguments import descriptor, encode, encode_labels
from shmprof.client.errors import AttachError, log, without_errno
from shmprof.client.hooks import Monitoring, Tracing, choose_hooks
from shmprof.client.roots import find_sources, first_roots, open_process_module
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.outline import EXPECTS_ANY, EXPECTS_NOTHING, EXPECTS_OWN
from shmprof.protocol.python_settings import parse_sources, parse_words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from shmprof.client.arguments import HasFileno
    from shmprof.client.file_table import FileTable
    from shmprof.client.roots import Sources

    Settings = tuple[tuple[str, ...] | None, bool, bool]  # the sources, branch and counts


class _State:
    """The process's current settings and hooks. Any thread may use them while it holds `lock`."""

    lock = RLock()
    settings: "Settings | None" = None
    hooks: Tracing | Monitoring | None = None
    files: "FileTable | None" = None
    expects = EXPECTS_OWN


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

    The daemon is the one at `socket`, or behind the inherited connection `fd`, which you may close
    afterwards. Without either, the process stays where it is attached, or else takes SHMPROF_FD,
    SHMPROF_REGION_FD, SHMPROF_SOCKET or the default socket. The children of multiprocessing's spawn
    and forkserver need a socket or a connection, so in a supplied region each is a named loss.

    The counts are kept under `name` and `labels`: by default SHMPROF_NAME or the command's name,
    and SHMPROF_LABELS. `branch` adds branches, and `counts` counts every execution, which costs
    more.

    `source` is the directories, files or packages to measure: by default all but the standard
    library and installed packages, and with [] nothing. A symbolic link there is measured under its
    real path, and a module in a zip file under a path such as /srv/app.zip/shop/views.py.

    Calling it again changes any of these. A failure raises AttachError and changes nothing. With
    SHMPROF_RETRY, a daemon that cannot be reached is no failure: the counts go to it when it comes.
    After a successful attach nothing raises or prints, whatever happens to the daemon.
    """
    if socket is not None and fd is not None:
        raise AttachError(errno.EINVAL, "both a socket and a descriptor are given", "Give one.")
    # The sources in use can name a package that is yet to be found.
    sources = _State.settings and _State.settings[0]
    sources = sources if source is sources else find_sources(source)
    settings = (sources, bool(branch), bool(counts))
    number = -1 if fd is None else descriptor(fd)
    with _State.lock:
        _attach(encode(socket), number, encode(name), encode_labels(labels), settings)
        _pass_to_children(settings)


def detach() -> None:
    """Stop measuring and leave the region. Later named counts go to the next region."""
    with _State.lock:
        _stop()
        children.withdraw()
        _native.detach()


def current() -> "tuple[Settings | None, FileTable | None]":
    """The settings and the measured files, if there are any."""
    return _State.settings, _State.files


def attach_child(fd: int | None, options: "dict[str, Any]") -> None:
    """Attach a child that multiprocessing spawned. Failures are logged, not raised."""
    try:
        with _State.lock:
            number = -1 if fd is None else fd
            settings = options["settings"]
            _attach(options["socket"] or None, number, options["name"], options["labels"], settings)
            _pass_to_children(settings)
    except AttachError as error:
        _log(error)
    finally:
        if fd is not None:
            os.close(fd)


def attach_at_startup() -> None:
    """Attach as the environment says. Failures are logged, not raised."""
    try:
        settings = _settings_from_environment()
    except ShmprofError as error:
        log(errno.EINVAL, str(error))
        return
    if settings is None or _State.settings:  # each distribution has a .pth file
        return
    if any(not os.path.isabs(source) for source in settings[0] or ()):
        import atexit

        atexit.register(_find_unimported_packages)
    # Without a name, each helper that a command starts has its own, and may well run none of ours.
    _State.expects = EXPECTS_OWN if os.environ.get("SHMPROF_NAME") else EXPECTS_ANY
    try:
        if _native.awaits_signal():  # libshmprof attaches then, and brings these counts along
            _start(settings, choose_hooks(*settings[1:]))
            return
        _attach(None, -1, None, None, settings)
        if os.environ.get("SHMPROF_FD"):  # multiprocessing would close that descriptor
            _pass_to_children(settings)
    except AttachError as error:
        _log(error)


def _find_unimported_packages() -> None:
    """A helper that has measured nothing may have another path, and find another copy."""
    try:
        if (files := _State.files) and files.opened:
            files.scope.roots.find_the_rest()
    except Exception as error:  # the program's own finders may raise anything
        log(errno.ENOENT, f"cannot look for the packages that were never imported: {error!r}")


def _settings_from_environment() -> "Settings | None":
    """The user sets these variables, or `shmprof run --python` does."""
    if not (words := parse_words(os.environ.get("SHMPROF_PYTHON", ""))):
        return None
    sources = parse_sources(os.environ.get("SHMPROF_PYTHON_SOURCE", ""))
    return sources or None, "branch" in words, "counts" in words


def _log(error: AttachError) -> None:
    """Log the error unless it came from libshmprof, which has logged it and gives no remedy."""
    if error.remedy:
        log(error.errno, str(error))


def _attach(
    socket: bytes | None, fd: int, name: bytes | None, labels: bytes | None, settings: "Settings"
) -> None:
    sources, branch, counts = settings
    hooks = None if sources == () else choose_hooks(branch, counts)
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
    roots = settings[0] and first_roots(settings[0])
    _native.follow_module(open_process_module(roots, _State.expects if hooks else EXPECTS_NOTHING))
    _State.settings, _State.hooks = settings, hooks
    if hooks is None:
        return
    try:
        # Imported here so that a program with only named counters starts sooner.
        from shmprof.client import measuring
        from shmprof.client.file_table import FileTable

        _State.files = FileTable(*settings)
        measuring.start(hooks, _State.files)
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
    _State.files = None
    if hooks:
        hooks.stop()


def _pass_to_children(settings: "Settings") -> None:
    if attachment := _native.attachment():
        _, socket, connection, name, labels = attachment
    else:
        connection, (socket, name, labels) = -1, _native.awaited()
    options = {"socket": socket, "name": name, "labels": labels, "settings": settings}
    children.pass_on(options | {"waits": not attachment}, connection)
