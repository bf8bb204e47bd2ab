"""
The files that another process needs to attach, in the file system that it sees: the script, a file
for its answer, and a copy of the client in case it cannot read ours.
"""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import shmprof
from shmprof.protocol.errors import ShmprofError

_TEMPORARY = ("tmp", "var/tmp", "dev/shm")
_PACKAGES = ("client", "protocol")
_LONGEST_ANSWER = 1 << 20
# A signal that the script has held back is raised by its last instructions. Those are no call, so
# Python looks at the signal only when the program's own code goes on.
_CALL = "\n[*map(_thread.interrupt_main, main({!a}, {!a}, {!a}, {!a}))]\n"


class Stage:
    """
    A directory of ours, of which the process may write only the answer. It may be another user's,
    and have its own root, so no link is followed on the way and all goes through descriptors.
    """

    def __init__(self, pid: int) -> None:
        self._pid, self._name = pid, f"shmprof-attach-{secrets.token_hex(8)}"
        self._resources = contextlib.ExitStack()
        parent, self._parent = self._make_directory()
        self._own = self._open(self._name, os.O_DIRECTORY, self._parent)
        os.fchmod(self._own, 0o755)
        self._path = f"/{parent}/{self._name}"
        self.script = os.fsencode(f"{self._path}/attach.py")
        self._answers = self._open("answers", os.O_RDWR | os.O_CREAT | os.O_EXCL, self._own)

    def _open(self, name: str, flags: int, directory: int) -> int:
        fd = os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=directory)
        self._resources.callback(os.close, fd)
        return fd

    def _make_directory(self) -> tuple[str, int]:
        """The copy has a shared library, so a place where that can be loaded comes first."""
        root, places = os.open(f"/proc/{self._pid}/root", os.O_DIRECTORY), []
        self._resources.callback(os.close, root)
        for path in _TEMPORARY:
            with contextlib.suppress(OSError):
                fd = root
                for name in path.split("/"):
                    fd = self._open(name, os.O_DIRECTORY, fd)
                places.append((path, fd))
        for path, fd in sorted(places, key=lambda one: os.fstatvfs(one[1]).f_flag & os.ST_NOEXEC):
            with contextlib.suppress(OSError):
                os.mkdir(self._name, 0o700, dir_fd=fd)
                return path, fd
        self._resources.close()
        raise ShmprofError(
            f"process {self._pid} has no /tmp, /var/tmp or /dev/shm that can take a script",
            "Give it one, or start it under `shmprof run --python`.",
        )

    def fill(
        self,
        inner_pid: int,
        user: int,
        sources: Sequence[str],
        if_found: Sequence[str],
        options: Mapping[str, object],
    ) -> None:
        """`inner_pid` is the id by which the process knows itself. `options` are for `attach`."""
        os.fchmod(self._answers, 0o600)
        if user != os.geteuid():
            os.fchown(self._answers, user, -1)
        installed = [os.path.abspath(path) for path in shmprof.__path__]
        for name, data in _client_files(installed):
            self._write(f"shmprof/{name}", data)
        request = {
            "installed": installed if all(sees(self._pid, one) for one in installed) else [],
            "copy": [f"{self._path}/shmprof"],
            "sources": list(sources),
            "if_found": list(if_found),
        }
        call = _CALL.format(inner_pid, f"{self._path}/answers", request, dict(options))
        self._write("attach.py", Path(__file__).with_name("script.py").read_bytes() + call.encode())

    def _write(self, name: str, data: bytes) -> None:
        for directory in reversed(Path(name).parents[:-1]):
            with contextlib.suppress(FileExistsError):
                os.mkdir(directory, dir_fd=self._own)
                os.chmod(directory, 0o755, dir_fd=self._own)
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=self._own)
        with open(fd, "wb") as file:
            os.fchmod(fd, 0o644)
            file.write(data)

    def read(self) -> tuple[int, str | None]:
        """How many threads have run the script, and the first one's answer once it has one."""
        text = os.pread(self._answers, _LONGEST_ANSWER, 0).decode(errors="replace")
        before, is_whole, after = text.partition("\n")
        answer = before.lstrip("+")
        return len(before) - len(answer) + len(after), answer if is_whole else None

    def close(self, is_needed: bool) -> None:
        """A thread that found no script would print an error, so one that may be needed stays."""
        with self._resources:
            if not is_needed:
                shutil.rmtree(self._name, ignore_errors=True, dir_fd=self._parent)


def sees(pid: int, path: str) -> bool:
    """Whether an absolute path leads the process to the same file as it leads us."""
    try:
        return os.path.samefile(path, f"/proc/{pid}/root{path}")
    except OSError:
        return False


def _client_files(installed: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    files = {
        str(path.relative_to(top)): path
        for top in reversed(installed)
        for package in _PACKAGES
        for path in Path(top, package).rglob("*")
        if path.suffix in (".py", ".so")
    }
    return ((name, path.read_bytes()) for name, path in files.items())
