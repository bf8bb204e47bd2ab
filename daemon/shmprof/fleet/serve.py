"""The HTTP server as a process."""

import asyncio
import logging
import signal
import socket as sockets

from aiohttp import web
from aiohttp.http import HttpProcessingError

from shmprof.fleet.endpoint import Endpoint
from shmprof.fleet.exposition import Exposition
from shmprof.fleet.routes import Routes

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 5.0


def _is_our_fault(record: logging.LogRecord) -> bool:
    """The report on a malformed request quotes it, and so perhaps its token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def serve(
    socket: str | None, endpoint: Endpoint, listener: sockets.socket, exposition: Exposition
) -> None:
    """Until SIGTERM or SIGINT."""
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)

    async def run() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        application = Routes(socket, endpoint.token, exposition).application()
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, ssl_context=endpoint.tls).start()
            log.info("serving on %s", endpoint.url_of(listener))
            await stop.wait()
        finally:
            await runner.cleanup()

    asyncio.run(run())
