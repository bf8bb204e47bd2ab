"""Running a command against a daemon of its own, and keeping that command's counts alone."""

import asyncio
import contextlib
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from errno import ENODATA
from typing import Any

import uvloop

from shmprof.control import Collector
from shmprof.daemon.config import Config
from shmprof.daemon.quotas import raise_descriptor_limit
from shmprof.daemon.server import Server
from shmprof.daemon.systemd import ServiceManager
from shmprof.profile.snapshot import Snapshot
from shmprof.tools.launch import Launch
from shmprof.tools.supervisor import Supervisor

_LONGEST_DIRECTORY = 64


@dataclass(frozen=True)
class Outcome:
    status: int
    snapshot: Snapshot
    still_running: int
    failures: list[str]


@contextlib.contextmanager
def _private_daemon(directory: str) -> Iterator[str]:
    """In a thread, so that it cannot outlive this process."""
    socket = os.path.join(directory, "socket")
    config = Config(socket=socket, state_dir=os.path.join(directory, "state"))
    ready: Future[Callable[[], object]] = Future()

    async def serve() -> None:
        server = Server(config, ServiceManager(enabled=False))
        loop = asyncio.get_running_loop()
        await server.run(lambda: ready.set_result(lambda: loop.call_soon_threadsafe(server.stop)))

    with ThreadPoolExecutor(1, "daemon") as thread:
        serving = thread.submit(lambda: uvloop.run(serve()))
        either: list[Future[Any]] = [ready, serving]
        wait(either, return_when=FIRST_COMPLETED)
        if not ready.done():
            serving.result()
        try:
            yield socket
        finally:
            if not serving.done():
                ready.result()()


def run_privately(launch: Launch, supervisor: Supervisor) -> Outcome:
    # A socket's path is short, and a deep TMPDIR would not leave room for it.
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_DIRECTORY else "/tmp"
    logging.getLogger("shmprof.daemon").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="shmprof-", dir=parent) as directory:
        if os.geteuid() == 0:  # the command may become another user, and root reads all of them
            os.chmod(directory, 0o711)
        with _private_daemon(directory) as socket:
            environment = launch.environment(socket)
            log = os.path.join(directory, "log")
            environment.setdefault("SHMPROF_LOG", log)
            status = supervisor.run(launch.command, environment, raise_descriptor_limit)
            with Collector.connect(socket) as collector:
                running = len(collector.processes().processes)
                return Outcome(status, collector.snapshot(), running, _failures(log))


def _failures(log: str) -> list[str]:
    """What the command's processes logged with an errno, each said once."""
    if not os.path.exists(log):
        return []
    with open(log, errors="replace") as file:
        text = file.read()
    attached = set(re.findall(r"(?m)^shmprof\[(\d+)\]: attached as ", text))
    failures = re.findall(r"(?m)^shmprof\[(\d+)\]: (.*) \(errno (\d+)\)$", text)
    # A process has nothing to attach until it loads a plugin or opens a named counter.
    lasting = (what for pid, what, code in failures if int(code) != ENODATA or pid not in attached)
    return list(dict.fromkeys(lasting))
