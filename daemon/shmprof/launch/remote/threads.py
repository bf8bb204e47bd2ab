"""Stopping some of a process's threads for a moment, and waking those that wait in the kernel."""

import contextlib
import ctypes
import errno
import os
import platform
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_DETACH, _GETREGS, _SETREGS, _SEIZE, _INTERRUPT = 17, 12, 13, 0x4206, 0x4207
_ALL_THREADS = 0x40000000  # __WALL
_PATIENCE_SECONDS = 1.0  # for a thread that waits for a disk, while the others stand still

# x86-64's `user_regs_struct`, and its system calls.
_Registers = ctypes.c_int64 * 27
_RESULT, _SECOND_ARGUMENT, _CALL = 10, 13, 15
_FUTEX, _CLOCK_NANOSLEEP, _TIMER_ABSTIME = 202, 230, 1
_WAITS = {
    "read": 0,
    "poll": 7,
    "select": 23,
    "accept": 43,
    "recvfrom": 45,
    "recvmsg": 47,
    "wait4": 61,
    "rt_sigtimedwait": 128,
    "futex": _FUTEX,
    "epoll_wait": 232,
    "waitid": 247,
    "pselect6": 270,
    "ppoll": 271,
    "epoll_pwait": 281,
    "accept4": 288,
}
# The kernel's own results for a call that it would start again, unseen by the program.
_RESTARTS = {-512, -514, -516}

_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes = [ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p]
_ptrace.restype = ctypes.c_long


def _trace(request: int, thread: int, data: int = 0) -> None:
    if _ptrace(request, thread, None, data) < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))


def while_stopped(threads: Collection[int], work: Callable[[Collection[int]], T]) -> T:
    """
    `work` gets those of the threads that could be stopped. The tracer is a thread of its own, since
    Ctrl-C must not end it halfway, and since its end frees any thread that has yet to stop.
    """
    with ThreadPoolExecutor(1) as tracer:
        return tracer.submit(_while_stopped, threads, work).result()


def _while_stopped(threads: Collection[int], work: Callable[[Collection[int]], T]) -> T:
    seized: set[int] = set()
    stopped: dict[int, int] = {}  # each with the signal that it was about to take, or 0
    try:
        try:
            refusals = [error for thread in threads if (error := _seize(thread, seized))]
        finally:
            _wait_for_stops(seized, stopped)
        if refusals and not stopped:  # the kernel also refuses a thread that is just ending
            raise refusals[0]
        return work(stopped)
    finally:
        for thread, number in stopped.items():
            with contextlib.suppress(ProcessLookupError):
                _trace(_DETACH, thread, number)


def _seize(thread: int, seized: set[int]) -> OSError | None:
    try:
        _trace(_SEIZE, thread)
        _trace(_INTERRUPT, thread)
    except OSError as error:
        return error
    seized.add(thread)
    return None


def _wait_for_stops(seized: set[int], stopped: dict[int, int]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while seized and time.monotonic() < deadline:
        for thread in list(seized):
            try:
                changed, status = os.waitpid(thread, _ALL_THREADS | os.WNOHANG)
            except ChildProcessError:
                changed, status = thread, 0
            if changed:
                seized.remove(thread)
                if os.WIFSTOPPED(status):
                    is_ours = status >> 16
                    stopped[thread] = 0 if is_ours else os.WSTOPSIG(status)
        time.sleep(0.0002 if seized else 0)


def wake(threads: Collection[int], main: int) -> None:
    """
    For stopped threads. A wait ends with EINTR, as on any signal that has a handler, and Python
    looks for a script before it waits again. It does not when it waits for a lock, so only then are
    other threads woken. `pause` and C's `sleep` are left alone: a program would see them end early.
    """
    if platform.machine() == "x86_64" and not (main in threads and _interrupt(main)):
        for thread in set(threads) - {main}:
            _interrupt(thread)


def _interrupt(thread: int) -> bool:
    """Returns whether the thread is likely to run Python soon."""
    registers = _Registers()
    with contextlib.suppress(ProcessLookupError):
        _trace(_GETREGS, thread, ctypes.addressof(registers))
        call = registers[_CALL]
        is_sleep = call == _CLOCK_NANOSLEEP and registers[_SECOND_ARGUMENT] == _TIMER_ABSTIME
        if call < 0 or registers[_RESULT] not in _RESTARTS:
            return call != _FUTEX
        if is_sleep or call in _WAITS.values():
            registers[_RESULT] = -errno.EINTR
            _trace(_SETREGS, thread, ctypes.addressof(registers))
            return call != _FUTEX
    return False
