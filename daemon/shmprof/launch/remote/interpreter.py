"""
Another process's CPython, as its memory shows it.

From 3.13 on, the runtime's state starts with a table of offsets, `_Py_DebugOffsets`. From 3.14 on,
each thread's state has room for the path of a script, which the thread runs at its next safe point
once a flag is set. `sys.remote_exec` does that only for the main thread of its own version.

So this writes the request itself. A thread frees its own state, so each is stopped with ptrace
meanwhile. Each new version of Python needs a row of offsets here.
"""

import contextlib
import errno
import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from shmprof.launch.signalling import read_proc
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.toolchains import PYTHON

_RESTART = "Restart it under `shmprof run --python`, or call shmprof.client.attach() in it."
FIRST_VERSION = (3, 14)

_COOKIE = b"xdebugpy"
_NAME = re.compile(r"(?:lib)?python(\d)\.(\d+)")
_EXTENSION = re.compile(rb"\.cpython-(\d)(\d+)\w*-[^/\n]*\.so")
_MAPPING = re.compile(r"(?m)^(\w+)-(\w+) (\S+) \S+ \S+ \d+ +(/.*)$")
_FINAL = 0xF  # the release level in a version's number
_PLEASE_STOP = 1 << 5  # the bit of a thread's `eval_breaker` that makes it look at the flag
_PATH_SIZE = 512
_MOST_LINKS, _MOST_WALKS = 100_000, 5
_MOST_DATA = 256 << 20

# Places in the table, in words of 8 bytes. Those that differ between versions are in `_PLACES`.
_VERSION, _FREE_THREADED, _FIRST_INTERPRETER = 1, 2, 5
_INTERPRETER_ID, _NEXT_INTERPRETER, _FIRST_THREAD = 7, 8, 9
_THREAD_SIZE, _NEXT_THREAD, _THREADS_INTERPRETER = 22, 24, 25


class _Places(NamedTuple):
    native_thread_id: int
    debugger_support: int


_PLACES = {(3, 14): _Places(28, 89), (3, 15): _Places(31, 105)}


def named_version(pid: int) -> tuple[int, int] | None:
    """The version in the names of its files, or None if it does not look like a Python."""
    maps = read_proc(pid, "maps")
    names = (os.path.basename(found[4]) for found in _MAPPING.finditer(os.fsdecode(maps)))
    found = next(filter(None, map(_NAME.match, names)), None) or _EXTENSION.search(maps)
    return (int(found[1]), int(found[2])) if found else None


class Interpreter:
    """
    The main interpreter of a process. Making one checks that it can run a script, and changes
    nothing. It owns a descriptor, which never leads to a later process or program of the same id.
    """

    def __init__(self, pid: int) -> None:
        self.pid = pid
        if (version := named_version(pid)) and version < FIRST_VERSION:
            raise self._too_old(version)
        try:
            self._memory = os.open(f"/proc/{pid}/mem", os.O_RDWR)
        except PermissionError:
            raise no_rights(pid) from None
        try:
            self._examine()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        os.close(self._memory)

    def _too_old(self, version: tuple[int, int]) -> ShmprofError:
        return ShmprofError(
            f"process {self.pid} runs {PYTHON.title(version)} and has not asked for a signal. Only "
            f"{PYTHON.title(FIRST_VERSION)} or later can attach with no preparation",
            f"{_RESTART} With SHMPROF_SIGNAL=USR2, `run` leaves the attach to this command.",
        )

    def _refusal(self, cause: str, remedy: str = "") -> ShmprofError:
        return ShmprofError(f"process {self.pid} {cause}", f"{remedy} {_RESTART}".strip())

    def _examine(self) -> None:
        for runtime in self._runtimes():
            self._table = struct.unpack("=160Q", self._read(runtime, 160 * 8))
            number = self._table[_VERSION]
            version = number >> 24, number >> 16 & 0xFF
            if version[0] != 3:
                continue
            if version < FIRST_VERSION:
                raise self._too_old(version)
            if version not in _PLACES:
                raise PYTHON.misfit(version, f"process {self.pid} runs") or self._unknown()
            if number >> 4 & 0xF != _FINAL:
                raise self._refusal("runs a pre-release of Python, whose layout is not known")
            if self._table[_FREE_THREADED]:
                raise ShmprofError(
                    f"process {self.pid} runs a free-threaded Python, which shmprof cannot measure",
                    "Use a build with a GIL.",
                )
            chain = self._chain(runtime + self._table[_FIRST_INTERPRETER], _NEXT_INTERPRETER)
            for self._address in chain:
                if self._word(self._address + self._table[_INTERPRETER_ID]) == 0:
                    return self._read_support(_PLACES[version])
        raise self._refusal(
            "has no running Python interpreter", "If it is just starting, try again."
        )

    def _unknown(self) -> ShmprofError:
        return self._refusal("runs a build of Python whose layout is not known")

    def _read_support(self, places: _Places) -> None:
        table, at = self._table, places.debugger_support
        self._breaker, support, enabled, flag, path, path_size = table[at : at + 6]
        self._flag, self._path = support + flag, support + path
        self._native_id = table[places.native_thread_id]
        ends = self._breaker, self._native_id, self._flag, self._path + path_size
        if path_size != _PATH_SIZE or not all(0 < end <= table[_THREAD_SIZE] for end in ends):
            raise self._unknown()
        if struct.unpack("=i", self._read(self._address + enabled, 4)) != (1,):
            raise self._refusal(
                "has remote debugging switched off, by PYTHON_DISABLE_REMOTE_DEBUG, by "
                "-X disable-remote-debug or in its build"
            )

    def _runtimes(self) -> Iterator[int]:
        """By a search of its data, since an upgrade may have replaced the file on disk."""
        program = os.readlink(f"/proc/{self.pid}/exe")
        maps = os.fsdecode(read_proc(self.pid, "maps"))
        for first, end, modes, path in _MAPPING.findall(maps):
            is_python = path == program or os.path.basename(path).startswith("libpython")
            if is_python and modes == "rw-p":
                start = int(first, 16)
                data = self._read(start, min(int(end, 16) - start, _MOST_DATA))
                places = (found.start() for found in re.finditer(_COOKIE, data))
                yield from (start + at for at in places if at % 8 == 0)

    def _read(self, address: int, size: int) -> bytes:
        data = os.pread(self._memory, size, min(address, 1 << 62))
        if len(data) < size:
            code = errno.EIO if data else errno.ESRCH
            raise OSError(code, os.strerror(code))
        return data

    def check_alive(self) -> None:
        """Raises ProcessLookupError once it has ended, or has become another program."""
        self._word(self._address)

    def _word(self, address: int) -> int:
        return int(struct.unpack("=Q", self._read(address, 8))[0])

    def _chain(self, head: int, link: int) -> Iterator[int]:
        for _ in range(_MOST_LINKS):
            if not (address := self._word(head)):
                return
            yield address
            head = address + self._table[link]

    def threads(self) -> dict[int, int]:
        """
        The address of each thread's state, with the thread's id in the process's own namespace. A
        thread frees its own state, so an address holds only while that thread is stopped.
        """
        for _ in range(_MOST_WALKS):
            with contextlib.suppress(OSError):  # a link of a freed state may lead nowhere
                return self._walk_threads()
        return self._walk_threads()

    def _walk_threads(self) -> dict[int, int]:
        table = self._table
        return {
            state: self._word(state + self._native_id)
            for state in self._chain(self._address + table[_FIRST_THREAD], _NEXT_THREAD)
            if self._word(state + table[_THREADS_INTERPRETER]) == self._address
        }

    def ask(self, state: int, script: bytes) -> None:
        """For a stopped thread. Of `eval_breaker`, only the byte with the requests is written."""
        os.pwrite(self._memory, script.ljust(_PATH_SIZE, b"\0")[:_PATH_SIZE], state + self._path)
        os.pwrite(self._memory, struct.pack("=i", 1), state + self._flag)
        (requests,) = self._read(state + self._breaker, 1)
        os.pwrite(self._memory, bytes([requests | _PLEASE_STOP]), state + self._breaker)

    def is_asked(self, state: int, script: bytes) -> bool:
        """Whether the thread has yet to take up the request."""
        is_set = self._read(state + self._flag, 4) != bytes(4)
        return is_set and self._read(state + self._path, len(script) + 1) == script + b"\0"

    def withdraw(self, state: int) -> None:
        """For a stopped thread."""
        os.pwrite(self._memory, bytes(4), state + self._flag)


def no_rights(pid: int) -> ShmprofError:
    return ShmprofError(
        f"you may not trace process {pid}, which attaching an unprepared Python takes",
        "Run this as root. The process's own user may do it only where kernel.yama.ptrace_scope is "
        "0, and in a container it can take CAP_SYS_PTRACE.",
    )
