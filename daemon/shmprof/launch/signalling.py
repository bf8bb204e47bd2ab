"""Telling a running process to attach, if it was started with SHMPROF_SIGNAL."""

import contextlib
import glob
import os
import re
import time

from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.region import REGION_NAME

_SIGNAL_MAPPING = re.compile(rb"/memfd:shmprof-signal-(\d+) \(deleted\)$", re.M)
_POLL_SECONDS = 0.02


def read_proc(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError):
        raise ShmprofError(f"there is no process {pid}", "Check its id.") from None
    except PermissionError:
        raise ShmprofError(
            f"you may not inspect process {pid}", "Run this as that process's user, or as root."
        ) from None


def is_attached(pid: int) -> bool:
    return REGION_NAME.encode() in read_proc(pid, "maps")


def _has_signal(status: bytes, field: bytes, number: int) -> bool:
    mask = re.search(rb"^%s:\s*(\w+)" % field, status, re.M)
    return bool(mask and int(mask[1], 16) >> (number - 1) & 1)


def _threads_that_block(pid: int, number: int) -> set[str]:
    threads = set()
    for path in glob.glob(f"/proc/{pid}/task/*/status"):
        with contextlib.suppress(OSError), open(path, "rb") as file:  # it may have ended
            if _has_signal(file.read(), b"SigBlk", number):
                threads.add(path)
    return threads


def asks_for_signal(pid: int) -> bool:
    return bool(_SIGNAL_MAPPING.search(read_proc(pid, "maps")))


def requested_signal(pid: int) -> int:
    """The signal that the process is waiting for. Any other would probably kill it."""
    mapping = _SIGNAL_MAPPING.search(read_proc(pid, "maps"))
    if mapping is None:
        raise ShmprofError(
            f"process {pid} has not asked for a signal, so none was sent",
            "Link it with shmprof, and start it with SHMPROF_SIGNAL=USR2. Only Python 3.14 "
            "or later needs no such preparation.",
        )
    number = int(mapping[1])
    if not _has_signal(read_proc(pid, "status"), b"SigCgt", number):
        raise ShmprofError(
            f"process {pid} has removed the handler for signal {number}, so none was sent",
            "Start it with another signal in SHMPROF_SIGNAL.",
        )
    return number


def attach_by_signal(pid: int, timeout: float) -> None:
    number = requested_signal(pid)
    blocking = _threads_that_block(pid, number)
    try:
        os.kill(pid, number)
    except OSError as error:
        raise ShmprofError(
            f"cannot signal process {pid}: {error.strerror}", "Run this as its user, or as root."
        ) from error
    deadline = time.monotonic() + timeout
    while not is_attached(pid):
        if time.monotonic() > deadline:
            raise ShmprofError(
                f"process {pid} was sent signal {number} and has not attached",
                f"`shmprof doctor {pid}` checks its daemon. If that works, the process blocks "
                "or uses the signal.",
            )
        time.sleep(_POLL_SECONDS)
    # The region is mapped before the counters move in. Until then the handler blocks its signal.
    while _threads_that_block(pid, number) - blocking and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
