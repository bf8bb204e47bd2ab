"""Why a running Python has not started to measure, or measures no file."""

import contextlib
import glob
from collections.abc import Iterator

from shmprof.control import Collector
from shmprof.doctor.findings import Finding, Verdict
from shmprof.protocol.errors import RefusedError, ShmprofError
from shmprof.protocol.losses import LossKind
from shmprof.protocol.python_settings import parse_words


def has_client(maps: str) -> bool:
    return "/client/_native.abi3.so" in maps


def children_of(pid: int) -> list[int]:
    """Not every kernel lists them, and a thread may end meanwhile."""
    children: list[int] = []
    for path in sorted(glob.glob(f"/proc/{pid}/task/*/children")):
        with contextlib.suppress(OSError), open(path) as file:
            children += map(int, file.read().split())
    return children


def why_not_started(pid: int, maps: str, environment: dict[str, str]) -> Finding | None:
    """None if it has tried to attach, or will."""
    try:
        words = parse_words(environment.get("SHMPROF_PYTHON", ""))
    except ShmprofError as error:
        return Finding.of("attached", error)
    if has_client(maps) and (words or environment.get("SHMPROF_RETRY")):
        return None
    if words:
        text = f"process {pid} has SHMPROF_PYTHON, but has not loaded the client"
        remedy = (
            "Install shmprof-client in its environment, or start it with `shmprof run --python`. "
            "Python's options -E, -I and -S keep both from working."
        )
    else:
        text = f"process {pid} is Python, and is not attached"
        remedy = (
            "Start it with `shmprof run --python`, or with SHMPROF_PYTHON=lines where "
            "shmprof-client is installed, or call shmprof.client.attach() in it. From Python 3.14 "
            f"on, `shmprof attach {pid}` needs none of those."
        )
    return Finding(Verdict.PROBLEM, "attached", text, remedy)


def check_files(collector: Collector, pid: int, environment: dict[str, str]) -> Iterator[Finding]:
    """A server's master may leave all of the service's code to its workers."""
    if not _has_no_file(collector, pid):
        return
    text = f"process {pid} measures no Python file"
    if worker := _measuring_descendant(collector, pid):
        yield Finding(Verdict.NOTE, "files", f"{text} itself, but its descendant {worker} does")
        return
    if sources := environment.get("SHMPROF_PYTHON_SOURCE"):
        text += f": it has run none from {sources}"
    remedy = (
        "Name the code's directory or package with SHMPROF_PYTHON_SOURCE, `run --source` or "
        "attach(source=...). An installed package is measured only if it is named. For named "
        "counters alone, call attach(source=[])."
    )
    yield Finding(Verdict.PROBLEM, "files", text, remedy)


def _has_no_file(collector: Collector, pid: int) -> bool:
    try:
        losses = collector.snapshot(pid=pid).losses
    except RefusedError:  # it counts in a pool, where its own files cannot be told from others'
        return False
    return any(loss.kind == LossKind.UNMEASURED for loss in losses)


def _measuring_descendant(collector: Collector, pid: int) -> int | None:
    for child in children_of(pid):
        if collector.processes(pid=child).processes and not _has_no_file(collector, child):
            return child
        if found := _measuring_descendant(collector, child):
            return found
    return None
