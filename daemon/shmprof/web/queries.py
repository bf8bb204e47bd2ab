"""What all routes read from a request, and how they refuse one."""

import hmac
import ipaddress
import re

from aiohttp import web

from shmprof.protocol.errors import MalformedError
from shmprof.protocol.source import Selector, parse_labels


def failure(status: int, message: str) -> web.Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    return web.json_response({"error": message}, status=status, headers=headers)


def has_token(request: web.Request, token: str) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    is_right = given.isascii() and hmac.compare_digest(given.strip(), token)
    return scheme.lower() == "bearer" and is_right


def is_local(host: str) -> bool:
    name = re.sub(r":\d*$", "", host).strip("[]").lower()
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def selector_of(request: web.Request, *allowed: str) -> Selector:
    """A parameter that is misspelled must not select everything."""
    query = request.query
    try:
        for key, value in query.items():
            if key not in allowed:
                raise MalformedError(f"there is no parameter {key}", f"Use {', '.join(allowed)}.")
            if not value.strip(", ") or (key != "label" and len(query.getall(key)) > 1):
                raise MalformedError(f"{key} must have one value")
            if value != value.encode(errors="replace").decode():
                raise MalformedError(f"{key} is not UTF-8")
        if not re.fullmatch("[0-9]{1,10}", query.get("pid", "1")):
            raise MalformedError("pid must be a process id")
        if not re.fullmatch("[0-9a-fA-F]{4,128}", query.get("build", "0000")):
            raise MalformedError("build must be at least 4 hex digits")
        labels = parse_labels(item for one in query.getall("label", ()) for item in one.split(","))
    except MalformedError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    pid = int(query["pid"]) if "pid" in query else None
    return Selector(query.get("name"), labels, pid, query.get("build"), query.get("window"))
