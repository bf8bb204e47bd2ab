"""Handing over to the wrapped tool."""

import os
import sys

from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from subprocess import CompletedProcess


def note(text: str) -> None:
    print(f"shmprof: note: {printable(text)}", file=sys.stderr)


def warn(problem: ShmprofError) -> None:
    print(f"shmprof: warning: {printable(str(problem))}", file=sys.stderr)


def restore_locale() -> None:
    """In the C locale, Python sets LC_CTYPE as it starts. The kernel keeps what was given."""
    if "LC_CTYPE" not in os.environ or not os.access("/proc/self/environ", os.R_OK):
        return
    with open("/proc/self/environ", "rb") as file:
        _, is_given, rest = (b"\0" + file.read()).partition(b"\0LC_CTYPE=")
    if is_given:
        os.environb[b"LC_CTYPE"] = rest.partition(b"\0")[0]
    else:
        del os.environ["LC_CTYPE"]


def become(command: list[str]) -> int:
    """Replace this process. Never returns."""
    import signal

    # Python ignores these two, and an ignored signal stays ignored across exec.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        raise _cannot_run(command, error) from error


def call(command: list[str], meanwhile: "Callable[[], object]" = lambda: None) -> int:
    """Run to the end and return the status as a shell would. make's jobserver stays open."""
    import subprocess

    try:
        process = subprocess.Popen(command, close_fds=False)
    except OSError as error:
        raise _cannot_run(command, error) from error
    with process:
        meanwhile()
        status = process.wait()
    return 128 - status if status < 0 else status


def output_of(command: list[str]) -> tuple[int, bytes]:
    """Run to the end, and return the status and the standard output."""
    import subprocess

    try:
        result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    except OSError as error:
        raise _cannot_run(command, error) from error
    return result.returncode, result.stdout


def answer_of(question: list[str]) -> "CompletedProcess[bytes]":
    """Run to the end, apart from the build's own input and output."""
    import subprocess

    try:
        return subprocess.run(question, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        raise _cannot_run(question, error) from error


def file_has(path: str, *texts: bytes) -> bool:
    """Whether a regular file holds any of them."""
    import mmap

    try:
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return any(data.find(text) >= 0 for text in texts)
    except (OSError, ValueError):
        return False


def _cannot_run(command: list[str], error: OSError) -> ShmprofError:
    import glob

    name, remedy = command[0], "Install it, or fix PATH."
    patterns = (glob.escape(os.path.join(one, name)) + "-[0-9]*" for one in os.get_exec_path())
    if versions := {os.path.basename(path) for one in patterns for path in glob.glob(one)}:
        remedy = f"Name one that is on PATH: {', '.join(sorted(versions))}."
    elif os.path.isfile(name) and not os.access(name, os.X_OK):
        remedy = "Name the compiler before its files."
    return ShmprofError(f"cannot run {name}: {error.strerror}", remedy)
