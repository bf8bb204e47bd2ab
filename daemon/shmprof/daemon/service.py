"""The daemon as a process: its signals, its log and its limits."""

import asyncio
import os
import signal
import sys

import uvloop

from shmprof.daemon.config import Config
from shmprof.daemon.logs import log_to_stderr
from shmprof.daemon.quotas import raise_descriptor_limit
from shmprof.daemon.server import Server
from shmprof.daemon.systemd import ServiceManager


def run_daemon(config: Config) -> None:
    log_to_stderr()
    os.umask(0o077)
    raise_descriptor_limit()
    # The loop needs the interpreter after each system call, while the ledger's thread may have it.
    sys.setswitchinterval(0.0002)
    manager = ServiceManager(enabled=True)

    async def serve() -> None:
        server = Server(config, manager)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGTERM:
                asyncio.get_running_loop().add_signal_handler(number, server.stop)
        await server.run()

    uvloop.run(serve())
