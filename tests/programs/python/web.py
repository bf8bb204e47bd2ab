"""A WSGI and an ASGI application, whose worker attaches when it is asked for /attach."""

import asyncio
import os

import shmprof.client

requests = shmprof.client.Counter("requests", labels={"route": "/"})  # unknown


def handle(path):
    if path == "/attach":
        shmprof.client.attach(name="web", source=os.path.dirname(__file__))
    elif path == "/":
        requests.inc()  # ran
    else:
        raise LookupError(path)  # missed
    return str(os.getpid()).encode()  # ran


def wsgi(environment, start_response):
    body = handle(environment["PATH_INFO"])
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


async def asgi(scope, receive, send):
    await asyncio.sleep(0)
    body = handle(scope["path"])
    headers = [(b"content-length", str(len(body)).encode())]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
