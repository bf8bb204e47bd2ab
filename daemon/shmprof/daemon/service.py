"""Sets up the daemon's process: its config, signal handlers, logging and resource limits."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import uvloop

from shmprof.daemon.config import Config, load_config
from shmprof.daemon.counting.quotas import raise_descriptor_limit
from shmprof.daemon.logs import log_to_stderr
from shmprof.daemon.state.last_config import LastConfig
from shmprof.daemon.systemd import ServiceManager
from shmprof.daemon.wiring import run_until


def run_daemon(config_file: str | None, options: Mapping[str, Any]) -> None:
    """The options override the file."""
    log_to_stderr()
    os.umask(0o077)
    raise_descriptor_limit()
    # The event loop must take the GIL back from the counting thread after every system call.
    sys.setswitchinterval(0.0002)
    manager = ServiceManager(enabled=True)
    config, on_ready = _configure(config_file, options, manager)

    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGTERM:
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await run_until(stop, config, manager, on_ready)

    uvloop.run(serve())


def _configure(
    path: str | None, options: Mapping[str, Any], manager: ServiceManager
) -> tuple[Config, Callable[[], None]]:
    """Also returns what is to be done once the daemon serves."""
    if path and manager.listeners and "state_dir" in options:
        last = LastConfig(options["state_dir"])
        return replace(last.load(path, manager), **options), last.note_start
    return replace(load_config(path) if path else Config(), **options), lambda: None
