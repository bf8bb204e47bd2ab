"""Whether a daemon answers, and what it has."""

import errno
from collections.abc import Iterator
from dataclasses import replace

from shmprof.control import Collector
from shmprof.doctor.findings import Finding, Verdict
from shmprof.formats.coverage import NoLinesError
from shmprof.formats.export import to_lines
from shmprof.mapping.races import ProvenRace
from shmprof.mapping.remarks import race_cautions
from shmprof.protocol.errors import NoDaemonError, ShmprofError
from shmprof.transport.address import named_socket

_TIMEOUT = 10.0
_DENIED = (errno.EACCES, errno.EPERM)


def check_daemon(socket: str | None, is_needed: bool = True) -> Finding:
    try:
        with Collector.connect(socket, _TIMEOUT) as collector:
            count = len(collector.processes().processes)
    except NoDaemonError as error:
        if is_needed or named_socket(socket):
            return Finding.of("daemon", error)
        remedy = "`shmprof run` starts one for its command. For a service, run `shmprof daemon`."
        return Finding(Verdict.NOTE, "daemon", "no daemon is running", remedy)
    except ShmprofError as error:
        is_denied = (
            isinstance(error.__cause__, PermissionError) or getattr(error, "errno", 0) in _DENIED
        )
        return Finding.of("permission" if is_denied else "daemon", error)
    text = f"the daemon at {collector.path} answers, and {count} of your processes are attached"
    return Finding(Verdict.OK, "daemon", text)


def check_counts(socket: str | None) -> Iterator[Finding]:
    with Collector.connect(socket) as collector:
        snapshot = collector.snapshot()
    for loss in snapshot.losses:
        remedy = f"docs/exactness.md explains `{loss.kind}`. `shmprof forget` clears a past loss."
        yield Finding(Verdict.PROBLEM, "loss", str(loss), remedy)
    if not snapshot.series:
        remedy = (
            f"Start a program with SHMPROF_SOCKET={collector.path}, then type `shmprof doctor PID`."
        )
        yield Finding(Verdict.PROBLEM, "counts", "nothing that you may read has attached", remedy)
        return
    yield Finding(Verdict.OK, "counts", f"it has the counts of {len(snapshot.series)} series")
    yield from (Finding(Verdict.NOTE, "races", caution) for caution in race_cautions(snapshot))
    try:
        lines, remarks = to_lines(replace(snapshot, losses=()))
    except ShmprofError as error:
        yield Finding.of(
            "lines", error, Verdict.NOTE if isinstance(error, NoLinesError) else Verdict.PROBLEM
        )
        return
    yield Finding(Verdict.OK, "lines", f"they map to the lines of {len(lines)} source files")
    for gap in remarks.gaps:
        is_race = isinstance(gap, ProvenRace)
        yield (
            Finding(Verdict.PROBLEM, "races", gap)
            if is_race
            else Finding(Verdict.NOTE, "lines", gap)
        )
