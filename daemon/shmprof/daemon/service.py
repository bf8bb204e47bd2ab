"""The daemon as a process: its signals, its log and its limits."""

import asyncio
import logging
import os
import signal
import sys

import uvloop

from shmprof.daemon.config import Config
from shmprof.daemon.quotas import raise_descriptor_limit
from shmprof.daemon.server import Server
from shmprof.daemon.systemd import ServiceManager
from shmprof.protocol.text import printable

_PRIORITIES = {logging.ERROR: 3, logging.WARNING: 4}


class _Formatter(logging.Formatter):
    """One line a record. journald adds the time itself, and reads a leading <N> as the priority."""

    def __init__(self) -> None:
        super().__init__()
        status = os.fstat(2)
        self._to_journal = os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"

    def format(self, record: logging.LogRecord) -> str:
        text = printable(super().format(record))
        if self._to_journal:
            return f"<{_PRIORITIES.get(record.levelno, 6)}>{text}"
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {level}{text}"


def run_daemon(config: Config) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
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
