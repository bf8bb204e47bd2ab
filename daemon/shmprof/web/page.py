"""
The routes of the live page.

The page and its script hold nothing of any program, and anybody may load them. All that is under
/page/ needs the token, in a header. A cookie would also go to other users' ports on the same host.

A request from a page of another origin is refused. A file's text is sent only if a build's map
names the file and has the hash of that very text. These routes may change in any release.
"""

import re
import secrets
from collections.abc import Callable
from urllib.parse import urlsplit

from aiohttp import web

from shmprof.protocol.source import format_labels
from shmprof.protocol.text import printable
from shmprof.report.html import data, shell
from shmprof.web.choices import list_choices, start_recording
from shmprof.web.queries import failure, has_token, is_local, selector_of
from shmprof.web.watching import INDEX, Watch, Watcher

_DATA = "/page/"
_CHOICE = ("name", "label", "build", "window")
_MOST_PROCESSES = 200
_TYPES = {shell.SCRIPT: "text/javascript", shell.STYLE: "text/css"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": f"{shell.POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def _answer(body: bytes, kind: str = "application/json") -> web.Response:
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)


class Page:
    """Without a token of the user's, it makes its own, and answers only to loopback's names."""

    def __init__(self, watcher: Watcher, token: str | None) -> None:
        self._watcher, self._is_local = watcher, token is None
        self._token = token or secrets.token_urlsafe(24)
        self._assets = shell.assets()

    def address(self, url: str) -> str:
        """A browser sends no fragment. The user's own token must reach no log."""
        return f"{url}/#token={self._token}" if self._is_local else f"{url}/"

    def add_to(self, router: web.UrlDispatcher) -> None:
        source = "{source:source-[0-9a-f]+\\.html}"
        for path in ("", source, *self._assets):
            router.add_get(f"/{path}", self._file)
        for path, handler in {
            "index": self._index,
            source: self._source,
            f"windows/{source}": self._windows,
            "choices": self._choices,
        }.items():
            router.add_get(_DATA + path, handler, allow_head=False)
        router.add_post(f"{_DATA}record", self._record)
        router.add_post(f"{_DATA}stop", self._stop)

    def owns(self, path: str) -> bool:
        name = path[1:]
        return path.startswith(_DATA) or name in ("", *self._assets) or shell.is_page(name)

    def check(self, request: web.Request) -> web.Response | None:
        host = request.headers.get("Host", "localhost")
        if self._is_local and not is_local(host):
            return failure(403, "Without --token-file, ask for localhost or a loopback address.")
        if (origin := request.headers.get("Origin")) and _host_of(origin) != host.lower():
            return failure(403, "Only the page itself may ask for this.")
        if request.path.startswith(_DATA) and not has_token(request, self._token):
            return failure(
                401,
                "Open the address that `shmprof serve` printed when it last started, or give the "
                "token in it here."
                if self._is_local
                else "Give the token from the --token-file of `shmprof serve`.",
            )
        return None

    async def _file(self, request: web.Request) -> web.Response:
        if (name := request.path[1:]) in self._assets:
            return _answer(self._assets[name], _TYPES[name])
        return _answer(shell.page("shmprof"), "text/html")

    async def _show(
        self, request: web.Request, draw: Callable[[Watch, int], data.Fields]
    ) -> web.Response:
        selector = selector_of(request, *_CHOICE, "since", "functions")
        if not re.fullmatch("[0-9]{1,18}", since := request.query.get("since", "0")):
            raise web.HTTPBadRequest(text="since must be the serial number of an earlier answer")
        page = request.match_info.get("source", INDEX)
        return _answer(
            await self._watcher.show(selector, page, lambda watch: draw(watch, int(since)))
        )

    async def _index(self, request: web.Request) -> web.Response:
        def draw(watch: Watch, since: int) -> data.Fields:
            processes = [
                (
                    one.pid,
                    *map(printable, (one.source.name, format_labels(one.source.labels))),
                    round(one.attached_at * 1000),
                )
                for one in watch.processes[:_MOST_PROCESSES]
            ]
            fields = watch.view.index_fields(since, "functions" in request.query)
            return fields | {"processes": processes, "attached": len(watch.processes)}

        return await self._show(request, draw)

    async def _source(self, request: web.Request) -> web.Response:
        page = request.match_info["source"]
        return await self._show(request, lambda watch, since: watch.view.file_fields(since, page))

    async def _windows(self, request: web.Request) -> web.Response:
        chosen, page = selector_of(request, *_CHOICE), request.match_info["source"]
        parts = chosen.name, dict(chosen.labels), None, chosen.build
        snapshot = await self._watcher.ask(lambda one: one.snapshot(*parts, windows=True))
        return await self._show(request, lambda watch, _: watch.view.window_fields(snapshot, page))

    async def _choices(self, request: web.Request) -> web.Response:
        return _answer(data.encode(await self._watcher.ask(list_choices)))

    async def _record(self, request: web.Request) -> web.Response:
        selector = selector_of(request, *_CHOICE)
        name = await self._watcher.ask(lambda one: start_recording(one, selector))
        return _answer(data.encode({"window": name}))

    async def _stop(self, request: web.Request) -> web.Response:
        selector = selector_of(request, *_CHOICE)
        if (name := selector.window) is None:
            raise web.HTTPBadRequest(text="name the window to stop")
        await self._watcher.ask(lambda one: one.stop_window(name))
        await self._watcher.hasten(selector)
        return _answer(b"{}")


def _host_of(origin: str) -> str:
    """The scheme does not count, since a proxy may have ended the TLS."""
    try:
        return urlsplit(origin).netloc.lower()
    except ValueError:
        return ""
