"""Prepares this process to be a private daemon, under the resource limits that it has inherited."""

import contextlib
import importlib
import os
import resource
import signal
import tempfile

from shmprof.protocol.errors import ShmprofError
from shmprof.system.limits import MEMORY, low_limits

RAISE_IT = (
    "Raise it, or set it for the command alone: shmprof run -- sh -c 'ulimit ...; exec COMMAND'."
)

_M_ARENA_MAX = -8
_PATIENCE_SECONDS = 60  # a thread that finds no memory as it starts leaves its creator waiting
# What a real run takes beyond a rehearsal: the command's counts, and its connection and region.
_MARGINS = {resource.RLIMIT_AS: 16 << 20, resource.RLIMIT_DATA: 16 << 20, resource.RLIMIT_NOFILE: 4}


def prepare() -> None:
    """Raise now, and not after the command has run, if a limit leaves too little for a daemon."""
    if low_limits(MEMORY):
        _share_one_heap()
    if (limits := low_limits()) and not _rehearse():
        raise ShmprofError(f"a private daemon cannot run under {limits}", RAISE_IT)
    _load_numpy()


def _share_one_heap() -> None:
    """glibc would reserve 64 MiB for each thread that finds room, and leave none for the rest."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def _load_numpy() -> None:
    """Its OpenBLAS would start a thread for each core. The command must not inherit the setting."""
    name = "OPENBLAS_NUM_THREADS"
    before = os.environ.get(name)
    os.environ[name] = "1"
    importlib.import_module("numpy")
    if before is None:
        del os.environ[name]
    else:
        os.environ[name] = before


def _rehearse() -> bool:
    """In a child, because OpenBLAS and libuv end the process when they lack something."""
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(prefix="shmprof-") as directory:
        if (child := os.fork()) == 0:
            status = 1
            try:
                _serve_once(directory)
                status = 0
            finally:
                os._exit(status)
        return os.waitpid(child, 0)[1] == 0
    return False


def _serve_once(directory: str) -> None:
    with open(os.path.join(directory, "errors"), "wb") as errors:
        os.dup2(errors.fileno(), 2)
    tempfile.tempdir = directory
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGALRM})
    signal.alarm(_PATIENCE_SECONDS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for kind, margin in _MARGINS.items():
        if low_limits((kind,)):
            soft, hard = resource.getrlimit(kind)
            resource.setrlimit(kind, (max(0, soft - margin), hard))
    _load_numpy()

    from shmprof.control import Collector
    from shmprof.launch.private_daemon import private_daemon

    with private_daemon() as socket, Collector.connect(socket) as collector:
        collector.snapshot()
