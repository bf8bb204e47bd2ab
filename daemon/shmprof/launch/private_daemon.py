"""
A daemon with a socket and a state of its own, which last as long as it does.

As a program, this prints the socket's path and serves until its standard input ends.
"""

import asyncio
import contextlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

import uvloop

from shmprof.daemon.config import Config
from shmprof.daemon.counting.quotas import raise_descriptor_limit
from shmprof.daemon.systemd import ServiceManager
from shmprof.daemon.wiring import run_until

_LONGEST_DIRECTORY = 64


@contextlib.contextmanager
def private_daemon() -> Iterator[str]:
    """Gives its socket, in a directory that the caller may use too."""
    # A socket's path is limited to 107 bytes, which a deep TMPDIR could exceed.
    parent = None if len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_DIRECTORY else "/tmp"
    logging.getLogger("shmprof.daemon").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="shmprof-", dir=parent) as directory:
        if os.geteuid() == 0:  # let a command reach the socket if it changes user
            os.chmod(directory, 0o711)
        with _serving(directory) as socket:
            yield socket


@contextlib.contextmanager
def _serving(directory: str) -> Iterator[str]:
    """The daemon runs in a thread, so that it cannot outlive this process."""
    socket = os.path.join(directory, "socket")
    config = Config(socket=socket, state_dir=os.path.join(directory, "state"))
    ready: Future[Callable[[], object]] = Future()

    async def serve() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()

        def on_ready() -> None:
            ready.set_result(lambda: loop.call_soon_threadsafe(stop.set))

        await run_until(stop, config, ServiceManager(enabled=False), on_ready, keeps_state=False)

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


if __name__ == "__main__":
    raise_descriptor_limit()
    with private_daemon() as path:
        os.write(1, os.fsencode(path) + b"\n")
        sys.stdin.buffer.read(1)
