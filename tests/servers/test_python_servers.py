"""gunicorn and uvicorn, attached while they serve, and then killed."""

import shutil
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import PROGRAMS
from tests.support.processes import wait_until
from tests.support.python import (
    CLIENT,
    VERSIONS,
    assert_as_marked,
    environment_with_tools,
    samples_in,
)
from tests.support.services import get

pytestmark = [pytest.mark.wide, pytest.mark.parametrize("python_version", VERSIONS)]

GUNICORN = ["gunicorn", "--workers", 4, "--bind", "fd://{fd}", "web:wsgi"]
UVICORN = ["uvicorn", "--fd", "{fd}", "--lifespan", "off", "--log-level", "error", "web:asgi"]
SERVERS = {
    "gunicorn": (GUNICORN, 4),
    "gunicorn, preloaded, with threads": ([*GUNICORN, "--preload", "--threads", 2], 4),
    "uvicorn": (UVICORN, 1),
}


@pytest.fixture
def serve(python_version, daemon, start, here):
    """The test listens, so that a request simply waits until a worker is ready."""
    shutil.copy(PROGRAMS / "python/web.py", here)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("http")
        listener.listen(64)

        def serve(words, prefix=()):
            command = [str(word).format(fd=listener.fileno()) for word in words]
            python, env = environment_with_tools(python_version), daemon.env | {"HOME": here}
            env |= {} if prefix else CLIENT
            return start(*prefix, python, "-m", *command, env=env, pass_fds=[listener.fileno()])

        yield serve


@pytest.mark.parametrize("name", SERVERS)
def test_a_server_that_attaches_under_load_and_is_killed_loses_nothing(serve, daemon, name):
    words, workers = SERVERS[name]
    server, attached, done = serve(words), set(), threading.Event()

    def load():
        served = 0
        while not done.is_set():
            served += bool(get("/"))
        return served

    before = len([get("/") for _ in range(100)])
    with ThreadPoolExecutor(4) as pool:
        loads = [pool.submit(load) for _ in range(4)]
        try:
            while len(attached) < workers:
                attached.add(get("/attach"))
            after = len([get("/") for _ in range(200)])
        finally:
            done.set()
    assert {process.pid for process in daemon.ps().processes} == attached
    server.kill()

    snapshot = daemon.snapshot(name="web")
    served = before + after + sum(one.result() for one in loads)
    assert samples_in(snapshot) == {"requests_total{route=/}": served}
    assert_as_marked(snapshot, "web.py")


def test_gunicorn_recycles_its_workers_under_run(serve, daemon):
    prefix = ["shmprof", "run", "--python", "--counts", "--source", ".", "--"]
    server = serve([*GUNICORN, "--max-requests", 10, "--log-level", "error"], prefix)
    answers = Counter(get("/") for _ in range(120))
    # A worker that is killed while it attaches is a named loss. Its counter is the last to attach.
    workers = 4 + list(answers.values()).count(10)
    wait_until(lambda: min(one.runs for one in daemon.snapshot().series) == workers)
    server.kill()
    assert len(answers) >= 12
    assert samples_in(daemon.snapshot()) == {"requests_total{route=/}": 120}
    assert (daemon.calls()["handle"], daemon.snapshot().losses) == (120, ())
