"""Running a command against a daemon of its own, and keeping that command's counts alone."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from errno import ENODATA
from typing import NamedTuple

import msgpack

from shmprof.control import Collector
from shmprof.daemon.counting.quotas import raise_descriptor_limit
from shmprof.launch.command import Launch
from shmprof.launch.private_daemon import private_daemon
from shmprof.launch.supervisor import Supervisor
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields

_LONGEST_EVENT = 65536


@dataclass(frozen=True)
class Outcome:
    status: int
    snapshot: Snapshot
    still_running: int
    failures: list[str]


class _Event(NamedTuple):
    pid: int
    kind: str
    errno: int
    message: str


def run_privately(launch: Launch, supervisor: Supervisor) -> Outcome:
    with private_daemon() as socket:
        environment = launch.environment(socket)
        events = environment["SHMPROF_EVENTS_V1"] = os.path.join(os.path.dirname(socket), "events")
        status = supervisor.run(launch.command, environment, raise_descriptor_limit)
        with Collector.connect(socket) as collector:
            running = len(collector.processes().processes)
            return Outcome(status, collector.snapshot(last_runs=True), running, _failures(events))


def _read_events(path: str) -> Iterator[_Event]:
    """A full disk or a file size limit can cut a record short, and reading stops there."""
    unreadable = (OSError, ValueError, msgpack.UnpackException, MalformedError)
    with contextlib.suppress(*unreadable), open(path, "rb") as file:
        for record in map(Fields, msgpack.Unpacker(file, max_buffer_size=_LONGEST_EVENT)):
            pid, errno = record.get("pid", int), record.get("errno", int)
            message = record.get("message", bytes).decode(errors="replace")
            yield _Event(pid, record.get("kind", str), errno, message)


def _failures(path: str) -> list[str]:
    """The distinct failures that the command's processes recorded in the event file."""
    events = list(_read_events(path))
    attached = {event.pid for event in events if event.kind == "attached"}
    # A process without counters fails with ENODATA at startup. That is no problem if it attaches
    # later, when it loads a plugin or opens a named counter.
    messages = (
        event.message
        for event in events
        if event.kind == "failed" and (event.errno != ENODATA or event.pid not in attached)
    )
    return list(dict.fromkeys(messages))
