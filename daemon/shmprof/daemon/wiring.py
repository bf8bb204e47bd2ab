"""Puts the daemon's parts together, runs them until they are stopped, and saves everything."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from shmprof.daemon.config import Config
from shmprof.daemon.counting.cursors import Cursors
from shmprof.daemon.counting.forgetting import Forgetting
from shmprof.daemon.counting.ledger import Ledger
from shmprof.daemon.counting.quotas import Quotas
from shmprof.daemon.counting.readings import Readings
from shmprof.daemon.counting.registry import Registry
from shmprof.daemon.counting.requests import Requests
from shmprof.daemon.counting.sweeper import Sweeper
from shmprof.daemon.counting.windows import Windows
from shmprof.daemon.counting.worker import Worker
from shmprof.daemon.serving.listener import main_socket
from shmprof.daemon.serving.server import Server
from shmprof.daemon.state.database import StateError
from shmprof.daemon.state.directory import State, default_state_directory
from shmprof.daemon.state.recovery import boot_id, recover
from shmprof.daemon.systemd import ServiceManager

log = logging.getLogger(__name__)


async def run_until(
    stop: asyncio.Event,
    config: Config,
    manager: ServiceManager,
    on_ready: Callable[[], object] = lambda: None,
    keeps_state: bool = True,
) -> None:
    boot, limits, path = boot_id(), config.limits, main_socket(config, manager)
    with contextlib.ExitStack() as stack:
        state = State(config.state_dir or default_state_directory(path), keeps_state)
        stack.callback(state.close)
        quotas = Quotas(limits, state.builds)
        registry = Registry(state, quotas, manager, config.backing, boot)
        stack.callback(registry.blanks.close)
        server = Server(config, manager, registry, state.builds, quotas)
        readings = Readings(state.totals, state.builds, limits, boot)
        ledger = Ledger(state, readings, limits)
        windows, cursors = Windows(state, ledger, readings, limits), Cursors(state, ledger, limits)
        forgetting = Forgetting(state.totals, ledger, readings)
        worker = Worker(state.totals, readings, quotas, server.read_queued_messages)
        stack.callback(worker.close)
        sweeper = Sweeper(worker, state, registry, quotas, ledger, windows, forgetting, config)
        requests = Requests(worker, sweeper, registry, quotas, ledger, windows, cursors, forgetting)
        await sweeper.take_over(*recover(state, manager, boot), boot)

        sweeping = asyncio.create_task(sweeper.run())
        sweeping.add_done_callback(lambda _: stop.set())
        try:
            async with server.listening(path, requests):
                log.info(
                    "listening on %s, with %s regions and state in %s",
                    *(path, config.backing, state.directory),
                )
                on_ready()
                manager.notify("READY=1")
                await stop.wait()
                manager.notify("STOPPING=1")
        finally:
            sweeper.stop()
            has_saved = await sweeping
        if not has_saved:
            raise StateError("stopped without saving everything", "See the errors above.")
        log.info("stopped, with %d regions still running", len(registry.regions))
