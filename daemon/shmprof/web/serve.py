"""The HTTP server as a process."""

import asyncio
import logging
import signal
import socket as sockets

from aiohttp import web
from aiohttp.http import HttpProcessingError

from shmprof.web.endpoint import Endpoint
from shmprof.web.exposition import Exposition
from shmprof.web.page import Page
from shmprof.web.routes import Routes
from shmprof.web.watching import Watcher

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 5.0


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Drop aiohttp's reports of malformed requests, since they can quote a token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def serve(
    socket: str | None,
    endpoint: Endpoint,
    listener: sockets.socket,
    exposition: Exposition,
    watcher: Watcher,
) -> None:
    """Serve until SIGTERM or SIGINT."""
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)

    async def run() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        page = Page(watcher, endpoint.token)
        application = Routes(socket, endpoint.token, exposition, page).application()
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, ssl_context=endpoint.tls).start()
            log.info("serving on %s", url := endpoint.url_of(listener))
            if isinstance(endpoint.address, str):
                url = f"{'https' if endpoint.tls else 'http'}://localhost:PORT"
                log.info("forward a PORT to that socket, as ssh -L does, to reach the live page")
            log.info("the live page is at %s", page.address(url))
            await stop.wait()
        finally:
            await runner.cleanup()
            watcher.close()

    asyncio.run(run())
