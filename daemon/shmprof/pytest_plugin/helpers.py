"""shmprof's own processes. They run apart, so that the tests never see their modules or threads."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

import pytest

from shmprof.control import Collector
from shmprof.protocol.errors import ShmprofError
from shmprof.pytest_plugin.settings import Settings


def _environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if key != "SHMPROF_PYTHON"}


@contextlib.contextmanager
def own_daemon() -> Iterator[str]:
    """Gives its socket. It has a session of its own, so that it outlasts a Ctrl-C."""
    command = [sys.executable, "-P", "-m", "shmprof.launch.private_daemon"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=_environment(), start_new_session=True, **pipes) as daemon:  # type: ignore[call-overload]
        if not (socket := daemon.stdout.readline().removesuffix(b"\n")):
            raise pytest.UsageError("--shmprof cannot start a daemon. Try `shmprof daemon`.")
        try:
            yield os.fsdecode(socket)
        finally:
            with contextlib.suppress(BrokenPipeError):  # a test's fork may hold the pipe open
                os.write(daemon.stdin.fileno(), b"\n")


class Choice(NamedTuple):
    """The tests that need not run, and what to tell the user."""

    unaffected: list[str]
    notes: list[str]


def choose(settings: Settings) -> Choice:
    if settings.file and not os.path.exists(settings.file):
        return Choice(
            [], [f"there is no {settings.file}, so all tests run. Add --shmprof to make it"]
        )
    if not settings.file:
        try:
            with Collector.connect(settings.socket) as collector:
                if not any(window.stopped_at for window in collector.windows()):
                    return Choice([], ["the daemon has no windows, so all tests run"])
        except ShmprofError as error:
            raise pytest.UsageError(f"--shmprof-affected: {error}") from None
    command = [sys.executable, "-P", "-c", "from shmprof.cli.main import main; main()"]
    command += ["affected", "--json", *(f"--exclude={glob}" for glob in settings.ignored)]
    command += [f"--socket={settings.socket}"] if settings.socket and not settings.file else []
    command += ["--", settings.revision or "", *filter(None, [settings.file])]
    result = subprocess.run(
        command, capture_output=True, cwd=settings.directory, env=_environment(), check=False
    )
    if not result.stdout:
        raise pytest.UsageError(f"--shmprof-affected: {os.fsdecode(result.stderr).strip()}")
    answer = json.loads(result.stdout)
    return Choice(answer["unaffected"], answer["notes"])
