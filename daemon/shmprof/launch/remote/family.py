"""Attaching a process and its workers, which are its descendants that run the same program."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shmprof.control import Collector
from shmprof.languages.python.project import Project, upwards
from shmprof.launch.project import what_to_measure
from shmprof.launch.remote.interpreter import FIRST_VERSION, Interpreter, named_version
from shmprof.launch.remote.request import POLL_SECONDS, Orders, Request, status_field
from shmprof.launch.remote.staging import sees
from shmprof.launch.signalling import is_attached, read_proc
from shmprof.mapping.remarks import Caution
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Labels
from shmprof.transport.address import connect, named_socket

_AT_ONCE = 32  # each request holds several descriptors
_MOST_ROUNDS = 5  # a worker may fork before it has attached
_NO_WORKER = b"from multiprocessing.resource_tracker import"
_FROM_A_COPY = Caution(
    "the process cannot read shmprof's installation, so it got a copy. Its forks are measured, but "
    "a new interpreter that multiprocessing starts later needs another `shmprof attach`"
)


class Wishes(NamedTuple):
    socket: str | None = None
    name: str | None = None
    labels: Labels = ()
    sources: Sequence[str] = ()
    branch: bool | None = None
    counts: bool = False


@dataclass
class Outcome:
    """`attached` are the processes that have attached now."""

    attached: list[int] = field(default_factory=list)
    failures: list[ShmprofError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def attach_family(pid: int, wishes: Wishes, timeout: float) -> Outcome:
    """The process comes first, so a worker that it forks meanwhile is attached from birth."""
    outcome = Outcome()
    is_done = is_attached(pid)
    is_old = (named_version(pid) or FIRST_VERSION) < FIRST_VERSION
    if is_done and (is_old or not any(_unattached_workers(pid))):
        return outcome
    Interpreter(pid).close()  # its obstacles matter more than a missing daemon
    orders = _orders(pid, wishes, outcome)
    if not is_done:
        _attach_all([pid], orders, timeout, outcome)
        if not outcome.attached and not outcome.failures:
            raise ShmprofError(f"process {pid} ended before it had attached", "Name a running one.")
    orders = _named_like(pid, orders)
    tried = {pid}
    for _ in range(_MOST_ROUNDS):
        workers = sorted(set(_unattached_workers(pid)) - tried)
        tried.update(workers)
        for first in range(0, len(workers), _AT_ONCE):
            _attach_all(workers[first : first + _AT_ONCE], orders, timeout, outcome)
        if not workers:
            break
    return outcome


def _orders(pid: int, wishes: Wishes, outcome: Outcome) -> Orders:
    """The project is the one in which the process runs, and its paths are the process's own."""
    directory = os.readlink(f"/proc/{pid}/cwd")
    root = "" if sees(pid, directory) else f"/proc/{pid}/root"
    given = [_as_it_sees(pid, source) for source in wishes.sources]
    measured = what_to_measure(
        given, wishes.branch, lambda: Project.first_in(upwards(root + directory))
    )
    outcome.notes += [measured.note] * bool(measured.note)
    options = {
        "socket": _socket_for(pid, wishes.socket),
        "name": wishes.name,
        "labels": dict(wishes.labels) or None,
        "branch": measured.branch,
        "counts": wishes.counts,
    }
    return Orders(given, [source.removeprefix(root) for source in measured.sources], options)


def _as_it_sees(pid: int, source: str) -> str:
    """What is not here may be a package's name, or a path from the process's own directory."""
    return os.path.abspath(source) if sees(pid, os.path.abspath(source)) else source


def _socket_for(pid: int, socket: str | None) -> str | None:
    """None leaves it to the process's own environment."""
    variables = read_proc(pid, "environ").split(b"\0")
    if not (named := named_socket(socket)):
        if any(one.startswith(b"SHMPROF_SOCKET=") for one in variables):
            return None
    elif os.path.exists(f"/proc/{pid}/root{(named := os.path.abspath(named))}"):
        return named
    connection, path = connect(named, timeout=5)
    connection.close()
    if not sees(pid, os.path.realpath(path)):
        raise ShmprofError(
            f"the daemon's socket {path} is not in the file system that process {pid} sees",
            "Start a daemon at a path that it sees, and give --socket the path that it has there.",
        )
    return os.path.realpath(path)


def _named_like(pid: int, orders: Orders) -> Orders:
    """A worker that is no fork would otherwise take the name of the interpreter."""
    socket = orders.options["socket"]
    if orders.options["name"] is None and isinstance(socket, str) and sees(pid, socket):
        with contextlib.suppress(ShmprofError), Collector.connect(socket) as collector:
            for process in collector.processes(pid=pid).processes:
                return orders._replace(options={**orders.options, "name": process.source.name})
    return orders


def _unattached_workers(pid: int) -> Iterator[int]:
    children = defaultdict(list)
    for other in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(ShmprofError, IndexError):
            children[int(status_field(other, "PPid")[0])].append(other)
    family = children.pop(pid, [])
    for one in family:
        family += children.pop(one, [])
        try:
            is_worker = os.path.samefile(f"/proc/{one}/exe", f"/proc/{pid}/exe")
            is_worker &= one != os.getpid() and _NO_WORKER not in read_proc(one, "cmdline")
            if is_worker and not is_attached(one):
                yield one
        except PermissionError:  # it has changed its user, and the attempt will say so
            yield one
        except (OSError, ShmprofError):  # it has ended
            continue


def _attach_all(pids: Iterable[int], orders: Orders, timeout: float, outcome: Outcome) -> None:
    with contextlib.ExitStack() as requests:
        waiting: list[Request] = []
        for pid in pids:
            with _noting_failure(pid, outcome):
                waiting.append(Request(pid, orders))
                requests.callback(waiting[-1].close)
        deadline = time.monotonic() + timeout
        while waiting:
            time.sleep(POLL_SECONDS)
            is_late = time.monotonic() > deadline
            waiting = [one for one in waiting if not _is_settled(one, is_late, outcome)]


def _is_settled(request: Request, is_late: bool, outcome: Outcome) -> bool:
    with _noting_failure(request.pid, outcome):
        if (answer := request.answer()) is None:
            if is_late:
                raise request.why_silent()
            return False
        if answer.startswith("!"):
            raise ShmprofError(f"process {request.pid} could not attach: {answer[1:]}")
        if not is_attached(request.pid):
            raise ShmprofError(
                f"process {request.pid} has begun to measure, but cannot reach the daemon",
                "It has SHMPROF_RETRY, so it attaches as soon as one answers at that socket.",
            )
        outcome.attached.append(request.pid)
        if answer.startswith("~") and _FROM_A_COPY not in outcome.notes:
            outcome.notes.append(_FROM_A_COPY)
    return True


@contextlib.contextmanager
def _noting_failure(pid: int, outcome: Outcome) -> Iterator[None]:
    """A worker that has ended has nothing left to measure."""
    try:
        yield
    except ProcessLookupError:
        pass
    except (ShmprofError, OSError) as error:
        if _is_running(pid):
            cause = f"cannot attach process {pid}: {error}"
            own = error if isinstance(error, ShmprofError) else ShmprofError(cause, "Try again.")
            outcome.failures.append(own)


def _is_running(pid: int) -> bool:
    try:
        return status_field(pid, "State")[0] not in "ZX"
    except ShmprofError:
        return False
