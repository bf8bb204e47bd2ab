"""Starting a command so that it attaches."""

import errno
import functools
import os
import re
import shutil
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shmprof.control.collector import open_attach_connection
from shmprof.elf.binary import Binary, inspect_binary
from shmprof.launch.python import PythonOptions
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Labels, Source, format_labels, parse_labels
from shmprof.toolchain.readiness import find_cautions, find_obstacle, is_instrumented
from shmprof.toolchain.versions import python_misfit
from shmprof.transport.address import MAX_PATH, check_length

# Python ignores these two, and an ignored signal stays ignored across exec.
RESTORED_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ)
# The intervals that libshmprof takes: a millisecond or more.
_RETRY = re.compile(r"(?=0*(\.0{0,2})?[1-9])[0-9]{0,9}(\.[0-9]*)?")


class CannotRunError(ShmprofError):
    """`status` is 127 for a command that is not there and 126 otherwise, as with env(1)."""

    def __init__(self, program: str, error: OSError) -> None:
        remedy = "Check its path and its mode."
        if "/" not in program and os.path.isfile(program):
            if program.endswith(".py"):
                remedy = f"Type python {program}."
            elif os.access(program, os.X_OK):
                remedy = f"Type ./{program}."
            else:
                remedy = "The file of that name here is not executable: name a built program."
        super().__init__(f"cannot run {program}: {error.strerror}", remedy)
        self.status = 127 if error.errno == errno.ENOENT else 126


@dataclass(frozen=True)
class Launch:
    """With `by_descriptor`, the command inherits a connection in place of a socket's path."""

    command: Sequence[str]
    name: str | None = None
    labels: Labels = ()
    by_descriptor: bool = False
    python: PythonOptions | None = None

    def obstacle(self) -> ShmprofError | None:
        """Return why the command cannot attach. One without counters may be a launcher."""
        binary = self._binary
        if binary and self.python and (misfit := python_misfit(binary.path)):
            return misfit
        return find_obstacle(binary) if binary and is_instrumented(binary) else None

    def cautions(self) -> list[ShmprofError]:
        """What casts doubt on the counts of a command that can attach."""
        return find_cautions(self._binary) if self._binary else []

    @functools.cached_property
    def _binary(self) -> Binary | None:
        return inspect_binary(shutil.which(self.command[0]) or "")

    def environment(self, socket: str, warn: Callable[[str], None] | None = None) -> dict[str, str]:
        """
        Raises if the daemon does not answer, because the command would fail silently. With `warn`,
        that is only a warning for a command that goes on trying.
        """
        ways = ("SHMPROF_SOCKET", "SHMPROF_FD", "SHMPROF_REGION_FD")
        environment = {key: value for key, value in os.environ.items() if key not in ways}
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

        if self.by_descriptor:
            fd = open_attach_connection(socket).detach()
            os.set_inheritable(fd, True)
            return environment | {"SHMPROF_FD": f"{fd}:{os.fstat(fd).st_ino}"}
        check_length(socket)
        try:
            open_attach_connection(socket).close()
        except ShmprofError as error:
            if not (warn and _RETRY.fullmatch(environment.get("SHMPROF_RETRY", ""))):
                raise
            warn(f"{error.cause}. The command starts now, and attaches when a daemon answers there")
        absolute = os.path.abspath(socket)
        fits = len(os.fsencode(absolute)) <= MAX_PATH
        return environment | {"SHMPROF_SOCKET": absolute if fits else socket}

    def become(self, socket: str, warn: Callable[[str], None]) -> None:
        """Replace this process, which leaves signals and the exit status to the command itself."""
        environment = self.environment(socket, warn)
        for number in RESTORED_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        try:
            os.execvpe(self.command[0], list(self.command), environment)
        except OSError as error:
            raise CannotRunError(self.command[0], error) from error
