"""Pushing, pulling and querying a store, and running `shmprof serve`."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import duckdb

from shmprof.fleet.choice import Choice
from shmprof.fleet.compaction import run as compaction
from shmprof.fleet.keys import start_of
from shmprof.fleet.place import Place
from shmprof.fleet.pull import pull
from shmprof.fleet.push import Pusher
from shmprof.fleet.queries import Query
from tests.support.commands import SHMPROF, environment
from tests.support.pypi import environment_with

_CHDB = "import chdb, sys; print(chdb.query(sys.stdin.read(), 'JSONCompactEachRow'), end='')"


def push(daemon, store="store", host="host"):
    return Pusher(daemon.socket, Place.parse(str(store)), host).push()


def pulled(store="store", **choice):
    result = pull(Place.parse(str(store)), Choice(**choice))
    assert result.unread == 0
    return result.snapshot


def compact(before="2100-01-01", grace=0, store="store"):
    result = compaction.compact(Place.parse(str(store)), start_of(before), grace)
    assert result.failures == []
    return result


def queried(query, store="store", **choice):
    """In DuckDB, and without starting a command."""
    return duckdb_rows(Query("duckdb", Place.parse(store), Choice(**choice)).render(query, 0))


def objects_in(store="store", kind="deltas"):
    return sorted(path for path in Path(store, "v1", kind).rglob("*") if path.is_file())


def duckdb_rows(query):
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=settings) as connection:
        return [list(row) for row in connection.sql(query).fetchall()]


def clickhouse_rows(network, query, env=None):
    env = environment_with("chdb") | (env or {})
    output = network.run(sys.executable, "-c", _CHDB, input=query, env=env).stdout
    return [json.loads(line) for line in output.splitlines()]


def read_until(process, text):
    """The lines of its log, up to the first that has the text."""
    lines = []
    for line in process.stderr:
        lines.append(line)
        if text in line:
            return lines
    raise AssertionError("".join(lines))


class Service:
    """A shmprof command that runs until it is stopped. `ready` is in a line of its log."""

    def __init__(self, *arguments, ready, prefix=(), env=None):
        self.process = subprocess.Popen(
            [*prefix, SHMPROF, *map(str, arguments)],
            env=environment(**(env or {})),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.log = []
        self.ready = self.wait_for(ready)

    def wait_for(self, text):
        self.log += read_until(self.process, text)
        return self.log[-1]

    def stop(self, number=signal.SIGTERM):
        if not self.process.stderr.closed:
            self.process.send_signal(number)
            with self.process:
                self.log += self.process.stderr
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        assert "Traceback" not in "".join(self.log), "".join(self.log)
