"""Sets up the daemon's process: signal handlers, logging and resource limits."""

import asyncio
import os
import signal
import sys

import uvloop

from shmprof.daemon.config import Config
from shmprof.daemon.counting.quotas import raise_descriptor_limit
from shmprof.daemon.logs import log_to_stderr
from shmprof.daemon.systemd import ServiceManager
from shmprof.daemon.wiring import run_until


def run_daemon(config: Config) -> None:
    log_to_stderr()
    os.umask(0o077)
    raise_descriptor_limit()
    # The event loop must take the GIL back from the counting thread after every system call.
    sys.setswitchinterval(0.0002)
    manager = ServiceManager(enabled=True)

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGTERM:
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await run_until(stop, config, manager)

    uvloop.run(serve())
