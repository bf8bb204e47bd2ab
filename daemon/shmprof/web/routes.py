"""The routes for programs, which only read, and the guard of all routes."""

import asyncio
import errno
import logging
import os
import time

from aiohttp import web
from aiohttp.typedefs import Handler

from shmprof.control import AsyncCollector
from shmprof.protocol.errors import RefusedError, ShmprofError
from shmprof.web.callers import user_at
from shmprof.web.exposition import CONTENT_TYPE, Exposition, page_without_daemon
from shmprof.web.page import Page
from shmprof.web.queries import failure, has_token, is_local, selector_of

log = logging.getLogger(__name__)

_HEALTH = ("/healthz", "/readyz")
_READY_SECONDS = 5.0
_MOST_SNAPSHOTS = 2  # at a time, since each is in memory until it has been sent
_SEND_SECONDS = 300.0
_STATUS_OF = {errno.ENOENT: 404, errno.EINVAL: 400, errno.EFBIG: 422, errno.EMSGSIZE: 414}


class Routes:
    """
    Owns the locks that limit concurrent requests, and runs on the event loop. Each request opens
    its own connection to the daemon, so the daemon can restart at any time.
    """

    def __init__(
        self, socket: str | None, token: str | None, exposition: Exposition, page: Page
    ) -> None:
        self._page = page
        self._socket = socket
        self._token = token
        self._exposition = exposition
        self._scraping = asyncio.Lock()
        self._probing = asyncio.Lock()
        self._snapshots = asyncio.Semaphore(_MOST_SNAPSHOTS)
        self._last_failure = ""

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard])
        for path, handler in {
            "/healthz": self._alive,
            "/readyz": self._ready,
            "/metrics": self._metrics,
            "/v1/processes": self._processes,
            "/v1/snapshot": self._snapshot,
        }.items():
            application.router.add_get(path, handler, allow_head=handler != self._snapshot)
        self._page.add_to(application.router)
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in _HEALTH and (refusal := await self._check(request)) is not None:
            return refusal
        try:
            return await handler(request)
        except web.HTTPNotFound:
            return failure(404, "Ask for /, /metrics, /v1/processes, /v1/snapshot or /readyz.")
        except web.HTTPBadRequest as error:
            return failure(400, error.text or "")
        except RefusedError as error:
            return failure(_STATUS_OF.get(error.errno, 503), str(error))
        except ShmprofError as error:
            return failure(503, str(error))

    async def _check(self, request: web.Request) -> web.Response | None:
        if self._page.owns(request.path):
            return self._page.check(request)
        if self._token:
            if has_token(request, self._token):
                return None
            return failure(401, "Send the token as `Authorization: Bearer TOKEN`.")
        if (transport := request.transport) is None:
            return failure(403, "The connection has closed.")
        ours, theirs = transport.get_extra_info("sockname"), transport.get_extra_info("peername")
        if not isinstance(ours, tuple):  # a Unix socket, which its mode guards
            return None
        # Guard against DNS rebinding, by which a web page could reach this loopback port.
        if not is_local(request.headers.get("Host", "localhost")):
            return failure(403, "Without a token, ask for localhost or a loopback address.")
        if request.path != "/metrics":
            user = await asyncio.to_thread(user_at, theirs[:2], ours[:2])
            if user not in (0, os.geteuid()):
                return failure(403, "Other users get only /metrics, unless there is a token.")
        return None

    async def _alive(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _ready(self, request: web.Request) -> web.Response:
        """This needs no token, so probes run one at a time and the answer reveals no path."""
        try:
            async with (
                asyncio.timeout(_READY_SECONDS),
                self._probing,
                await AsyncCollector.connect(self._socket) as collector,
            ):
                status = await collector.status()
        except (ShmprofError, TimeoutError):
            return web.Response(status=503, text="the daemon does not answer\n")
        if not status.is_saving:
            return web.Response(status=503, text="the daemon cannot save its counts\n")
        return web.Response(text="ok\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        selector = selector_of(request, "name", "label")
        chosen = (selector.name, dict(selector.labels))
        async with self._scraping:
            try:
                async with await AsyncCollector.connect(self._socket) as collector:
                    status = await collector.status()
                    listing = await collector.processes(*chosen)
                    asked_at = time.time()
                    snapshot = await collector.snapshot(*chosen, format=self._exposition.format)
            except ShmprofError as error:
                if str(error) != self._last_failure:
                    log.warning("%s", error)
                self._last_failure, page = str(error), page_without_daemon()
            else:
                self._last_failure = ""
                page = await asyncio.to_thread(
                    self._exposition.page, status, listing, snapshot, asked_at
                )
        response = web.Response(body=page, headers={"Content-Type": CONTENT_TYPE})
        response.enable_compression()
        return response

    async def _processes(self, request: web.Request) -> web.Response:
        selector = selector_of(request, "name", "label", "pid")
        async with await AsyncCollector.connect(self._socket) as collector:
            listing = await collector.processes(selector.name, dict(selector.labels), selector.pid)
        return web.json_response(listing.to_fields())

    async def _snapshot(self, request: web.Request) -> web.Response:
        selector = selector_of(request, "name", "label", "pid", "build", "window")
        async with self._snapshots:
            async with await AsyncCollector.connect(self._socket) as collector:
                parts = (selector.pid, selector.build, selector.window)
                data = await collector.snapshot_file(selector.name, dict(selector.labels), *parts)
            response = web.Response(body=data, content_type="application/octet-stream")
            try:
                async with asyncio.timeout(_SEND_SECONDS):
                    await response.prepare(request)
                    await response.write_eof()
            except OSError:  # the caller has left, or does not read
                if request.transport:
                    request.transport.abort()
            return response
