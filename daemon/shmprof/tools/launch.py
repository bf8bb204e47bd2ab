"""Starting a command so that it attaches, and standing in for it until it ends."""

import contextlib
import errno
import os
import re
import resource
import shutil
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shmprof.control.collector import open_attach_connection
from shmprof.profile.binary import inspect_binary
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Labels, Source, format_labels, parse_labels
from shmprof.toolchain.readiness import find_obstacle, is_instrumented
from shmprof.tools.python_launch import PythonOptions
from shmprof.transport.address import MAX_PATH

_PASSED_ON = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGALRM}
_PASSED_ON |= {signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH, signal.SIGABRT}
_WATCHED = _PASSED_ON | {signal.SIGCHLD}
# Python ignores these two, and an ignored signal stays ignored across exec.
_RESTORED = (signal.SIGPIPE, signal.SIGXFSZ)
_SI_KERNEL = 0x80


class CannotRunError(ShmprofError):
    """`status` is 127 for a command that is not there and 126 otherwise, as with env(1)."""

    def __init__(self, program: str, error: OSError) -> None:
        super().__init__(f"cannot run {program}: {error.strerror}", "Check its path and its mode.")
        self.status = 127 if error.errno == errno.ENOENT else 126


def _callers_environment() -> dict[str, str]:
    """In the C locale, Python sets LC_CTYPE as it starts. The kernel keeps what was given."""
    environment = dict(os.environ)
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = re.search(r"(?:^|\0)LC_CTYPE=([^\0]*)", os.fsdecode(file.read()))
        if given:
            environment["LC_CTYPE"] = given[1]
        else:
            environment.pop("LC_CTYPE", None)
    return environment


@dataclass(frozen=True)
class Launch:
    """With `by_descriptor`, the command inherits a connection in place of a socket's path."""

    command: Sequence[str]
    name: str | None = None
    labels: Labels = ()
    by_descriptor: bool = False
    python: PythonOptions | None = None

    def obstacle(self) -> ShmprofError | None:
        """Why the command cannot attach. One without counters may start others."""
        binary = inspect_binary(shutil.which(self.command[0]) or "")
        return find_obstacle(binary) if binary and is_instrumented(binary) else None

    def environment(self, socket: str) -> dict[str, str]:
        """Fails now if the daemon does not answer, since the command would say nothing."""
        ways = ("SHMPROF_SOCKET", "SHMPROF_FD", "SHMPROF_REGION_FD")
        environment = {
            key: value for key, value in _callers_environment().items() if key not in ways
        }
        if self.python:
            environment = self.python.apply(environment)
        if self.name:
            environment["SHMPROF_NAME"] = self.name
        inherited = parse_labels(environment.get("SHMPROF_LABELS", "").split(","))
        if self.labels:
            environment["SHMPROF_LABELS"] = format_labels(
                tuple(dict(inherited + self.labels).items())
            )
        name = environment.get("SHMPROF_NAME") or "valid"
        Source.from_client(0, os.fsencode(name), os.fsencode(environment.get("SHMPROF_LABELS", "")))

        with open_attach_connection(socket) as connection:
            if self.by_descriptor:
                fd = connection.detach()
                os.set_inheritable(fd, True)
                environment["SHMPROF_FD"] = f"{fd}:{os.fstat(fd).st_ino}"
            else:
                absolute = os.path.abspath(socket)
                fits = len(os.fsencode(absolute)) <= MAX_PATH
                environment["SHMPROF_SOCKET"] = absolute if fits else socket
        return environment

    def become(self, socket: str) -> None:
        """Replace this process, which leaves signals and the exit status to the command itself."""
        environment = self.environment(socket)
        for number in _RESTORED:
            signal.signal(number, signal.SIG_DFL)
        try:
            os.execvpe(self.command[0], list(self.command), environment)
        except OSError as error:
            raise CannotRunError(self.command[0], error) from error


class Supervisor:
    """Create it before any thread, so that every thread blocks the signals that it passes on."""

    def __init__(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)

    def run(
        self, command: Sequence[str], environment: dict[str, str], started: Callable[[], None]
    ) -> int:
        """
        Return the command's exit status, or the negated number of the signal that ended it.
        `started` may change what the command is not to inherit.
        """
        try:
            pid = os.posix_spawnp(
                command[0], list(command), environment, setsigmask=self._mask, setsigdef=_RESTORED
            )
        except OSError as error:
            raise CannotRunError(command[0], error) from error
        started()
        while True:
            received = signal.sigwaitinfo(_WATCHED)
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
            # What a key at the terminal sends has reached the command already.
            from_keyboard = received.si_code == _SI_KERNEL and received.si_signo != signal.SIGHUP
            if received.si_signo in _PASSED_ON and not from_keyboard:
                os.kill(pid, received.si_signo)

    def end_as(self, status: int) -> int:
        """Die of the signal that the command died of. Otherwise return the status to exit with."""
        if status >= 0:
            return status
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
        return 128 - status
