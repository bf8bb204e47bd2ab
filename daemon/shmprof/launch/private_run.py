"""Running a command against a daemon of its own, and keeping that command's counts alone."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from errno import EMFILE, ENODATA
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
from shmprof.protocol.losses import LossKind
from shmprof.system.limits import limits_behind

_LONGEST_EVENT = 65536


@dataclass(frozen=True)
class Outcome:
    status: int
    snapshot: Snapshot
    still_running: int
    failures: list[str]
    limit: str  # names a resource limit of ours that has cost counts, if one has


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
            snapshot, failures = collector.snapshot(last_runs=True), _failures(events)
    return Outcome(status, snapshot, running, list(failures), _limit(snapshot, failures.values()))


def _limit(snapshot: Snapshot, codes: Iterable[int]) -> str:
    """A failure alone does not mean that counts are missing, since a child has other ways in."""
    if snapshot.series and not snapshot.losses:
        return ""
    # Nobody waits for the answer to a forked child, so its refusal has no event.
    if any(loss.kind in (LossKind.UNDELIVERED, LossKind.REFUSED) for loss in snapshot.losses):
        codes = [*codes, EMFILE]
    return next(filter(None, map(limits_behind, codes)), "")


def _read_events(path: str) -> Iterator[_Event]:
    """A full disk or a file size limit can cut a record short, and reading stops there."""
    unreadable = (OSError, ValueError, msgpack.UnpackException, MalformedError)
    with contextlib.suppress(*unreadable), open(path, "rb") as file:
        for record in map(Fields, msgpack.Unpacker(file, max_buffer_size=_LONGEST_EVENT)):
            pid, errno = record.get("pid", int), record.get("errno", int)
            message = record.get("message", bytes).decode(errors="replace")
            yield _Event(pid, record.get("kind", str), errno, message)


def _failures(path: str) -> dict[str, int]:
    """The distinct failures that the command's processes recorded, each with its errno."""
    events = list(_read_events(path))
    attached = {event.pid for event in events if event.kind == "attached"}
    # A process without counters fails with ENODATA at startup. That is no problem if it attaches
    # later, when it loads a plugin or opens a named counter.
    return {
        event.message: event.errno
        for event in events
        if event.kind == "failed" and (event.errno != ENODATA or event.pid not in attached)
    }
