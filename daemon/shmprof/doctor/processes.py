"""Why a running process is not attached. It is only looked at, through /proc."""

import os
import re
import shlex
import stat
from collections.abc import Iterator
from dataclasses import replace

from shmprof.control import Collector
from shmprof.doctor.binaries import check_binary, is_python
from shmprof.doctor.daemons import check_daemon
from shmprof.doctor.findings import Finding, Verdict
from shmprof.doctor.pythons import check_files, children_of, has_client, why_not_started
from shmprof.doctor.threads import check_running, has_plain_counters
from shmprof.elf.binary import Binary, inspect_binary
from shmprof.launch.signalling import is_attached, read_proc, requested_signal
from shmprof.mapping.remarks import race_cautions
from shmprof.protocol.errors import ShmprofError
from shmprof.toolchain.clients import has_c_api
from shmprof.toolchain.readiness import find_obstacle, is_instrumented
from shmprof.toolchain.versions import python_misfit

_LOG = "With SHMPROF_LOG=stderr it says why."


def check_process(pid: int, socket: str | None) -> Iterator[Finding]:
    maps, variables = (os.fsdecode(read_proc(pid, name)) for name in ("maps", "environ"))
    if not maps:
        raise ShmprofError(f"process {pid} has ended, or is the kernel's", "Name a running one.")
    if command := _command_under_run(pid):
        text = f"process {pid} is `shmprof run` with a daemon of its own, for process {command}"
        yield Finding(Verdict.NOTE, "run", text, "If you kill `run` itself, nothing is saved.")
        yield from check_process(command, socket)
        return
    environment = dict(item.partition("=")[::2] for item in variables.split("\0"))
    program, attached = os.readlink(f"/proc/{pid}/exe"), is_attached(pid)
    loaded = list(_loaded(pid, maps, program))
    instrumented = [(name, binary) for name, binary in loaded if is_instrumented(binary)]
    for name, binary in instrumented:
        for finding in check_binary(binary):
            yield finding._replace(text=finding.text.replace(binary.path, name))
    races = list(check_running(pid, instrumented, "SHMPROF_RETRY" in environment and not attached))
    yield from races
    if attached:
        yield Finding(Verdict.OK, "attached", f"process {pid} is attached")
        yield from _check_known(
            pid,
            socket or _socket_of(pid, environment),
            not races and any(has_plain_counters(one) for _, one in instrumented),
            environment if has_client(maps) else None,
        )
    elif any(not find_obstacle(binary) for _, binary in instrumented):
        yield from _check_way_in(pid, environment, any(has_c_api(one) for _, one in instrumented))
    elif misfit := python_misfit(program):
        yield Finding.of("toolchain", misfit)
    elif is_python(program):
        if obstacle := why_not_started(pid, maps, environment):
            yield obstacle
        else:
            yield from _check_way_in(pid, environment, False, has_default=True)
    elif not instrumented:
        plain = Binary(program, "", "", {})
        yield from check_binary(replace(plain, path=f"{program}, with all that it has loaded,"))


def _command_under_run(pid: int) -> int | None:
    if not re.match(rb"([^\0]*\0){0,2}([^\0]*/)?shmprof\0run\0", read_proc(pid, "cmdline")):
        return None
    if not is_python(f"/proc/{pid}/exe"):  # such as sudo or timeout, whose child may be `run`
        return None
    return next(iter(children_of(pid)), None)


def _loaded(pid: int, maps: str, program: str) -> Iterator[tuple[str, Binary]]:
    """By name. They are opened as the process sees them, its executable even if deleted."""
    names = dict.fromkeys(re.findall(r"(?m)^\S+ ..x. \S+ \S+ \d+ +(/.*)$", maps))
    for name in names:
        path = f"/proc/{pid}/exe" if name == program else f"/proc/{pid}/root{name}"
        if binary := inspect_binary(path):
            yield name, binary


def _socket_of(pid: int, environment: dict[str, str]) -> str | None:
    """A path by which we reach the socket that it was given."""
    if not (named := environment.get("SHMPROF_SOCKET")):
        return None
    inside = f"/proc/{pid}/root{named}" if os.path.isabs(named) else f"/proc/{pid}/cwd/{named}"
    is_ours_too = (
        os.path.exists(named) and os.path.exists(inside) and os.path.samefile(named, inside)
    )
    return named if is_ours_too else inside


def _check_known(
    pid: int, socket: str | None, may_have_raced: bool, python: dict[str, str] | None
) -> Iterator[Finding]:
    """
    Only its region remembers the threads that have ended. `python` is its environment, if it has
    loaded the Python client.
    """
    yield (finding := check_daemon(socket))
    if finding.verdict != Verdict.OK:
        return
    with Collector.connect(socket) as collector:
        listing = collector.processes(pid=pid)
        cautions = race_cautions(collector.snapshot(pid=pid)) if may_have_raced else []
        files = [] if python is None else list(check_files(collector, pid, python))
    yield from files
    yield from (Finding(Verdict.NOTE, "races", caution) for caution in cautions)
    yield from (Finding(Verdict.PROBLEM, "loss", str(loss), _LOG) for loss in listing.losses)
    if listing.processes:
        command = shlex.join(["shmprof", "show", "--socket", collector.path, "--pid", str(pid)])
        text = f"its counts are kept as {listing.processes[0].source}"
        yield Finding(Verdict.OK, "counts", text, f"See them with `{command}`.")
    else:
        text = f"the daemon at {collector.path} does not show process {pid} to you"
        remedy = "Name its own daemon with --socket, and ask as its user."
        yield Finding(Verdict.PROBLEM, "counts", text, remedy)


def _check_way_in(
    pid: int, environment: dict[str, str], can_call: bool, has_default: bool = False
) -> Iterator[Finding]:
    """With `has_default`, the process tries the default socket if it is given none."""
    socket, named = _socket_of(pid, environment), environment.get("SHMPROF_SOCKET")
    if socket and named and (problem := _unreachable(pid, socket, named)):
        yield problem
    elif environment.get("SHMPROF_SIGNAL"):
        requested_signal(pid)
        yield Finding(
            Verdict.PROBLEM,
            "attached",
            f"process {pid} is waiting for its signal",
            f"Type `shmprof attach {pid}`.",
        )
    elif environment.get("SHMPROF_REGION_FD"):
        text = f"process {pid} was given a region, which no daemon knows"
        yield Finding(Verdict.NOTE, "attached", text, f"Read that with `shmprof show FILE`. {_LOG}")
    elif retry := environment.get("SHMPROF_RETRY"):
        text = f"process {pid} has not reached a daemon yet, and has SHMPROF_RETRY={retry}"
        remedy = f"Wait that many seconds. If it stays so, check SHMPROF_SOCKET. {_LOG}"
        yield Finding(Verdict.PROBLEM, "attached", text, remedy)
    elif named or has_default or environment.get("SHMPROF_FD"):
        text = f"process {pid} could not attach: the daemon came later, or refused it"
        remedy = f"Restart it, with SHMPROF_RETRY=5 if it may start before the daemon. {_LOG}"
        yield Finding(Verdict.PROBLEM, "attached", text, remedy)
    else:
        later = "call shmprof_attach() in it" if can_call else "SHMPROF_SIGNAL to attach it later"
        remedy = f"Restart it with SHMPROF_SOCKET set, or {later}."
        yield Finding(
            Verdict.PROBLEM, "attached", f"nothing has told process {pid} to attach", remedy
        )


def _unreachable(pid: int, socket: str, named: str) -> Finding | None:
    if not os.path.exists(socket) and os.path.isabs(named) and os.path.exists(named):
        text = f"{named} is not in the file system that process {pid} sees"
        return Finding(
            Verdict.PROBLEM, "daemon", text, "Mount its directory there, or use `shmprof run --fd`."
        )
    if os.path.exists(socket) and (barrier := _barrier(pid, os.path.abspath(socket))):
        text = f"the user of process {pid} has no permission for {barrier}"
        remedy = "Give the daemon a socket that this user can reach, or use `shmprof run --fd`."
        return Finding(Verdict.PROBLEM, "permission", text, remedy)
    finding = check_daemon(socket)
    if finding.verdict == Verdict.OK:
        return None
    return finding._replace(
        text=finding.text.replace(socket, named), remedy=finding.remedy.replace(socket, named)
    )


def _barrier(pid: int, socket: str) -> str | None:
    """The part of the path whose mode keeps the process out. Access lists are not looked at."""
    fields = dict(re.findall(r"(?m)^(Uid|Gid|Groups):(.*)$", os.fsdecode(read_proc(pid, "status"))))
    user = int(fields["Uid"].split()[-1])
    groups = {int(group) for group in [fields["Gid"].split()[-1], *fields["Groups"].split()]}
    path, needed = socket, stat.S_IWOTH
    while user and path not in ("/", f"/proc/{pid}"):
        status = os.stat(path)
        shift = 6 if status.st_uid == user else 3 if status.st_gid in groups else 0
        if not status.st_mode >> shift & needed:
            return path
        path, needed = os.path.dirname(path), stat.S_IXOTH
    return None
