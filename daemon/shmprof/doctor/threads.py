"""Whether a binary counts exactly under threads, and whether a process has raced."""

import os
from collections.abc import Iterator

from shmprof.doctor.findings import Finding, Verdict
from shmprof.elf.binary import Binary
from shmprof.elf.counters import exact_kinds, lanes_size, summed_counters
from shmprof.elf.record import Linked, Record, read_record
from shmprof.mapping.remarks import REBUILD_WITH_THREADS, some_of
from shmprof.protocol.region import LANES


def _record_of(binary: Binary) -> Record:
    """A link through `shmprof flags`, or by the first release, has not looked at the code."""
    record = read_record(binary)
    return record if record and record != Record() else Record(exact_kinds(binary, False))


def has_plain_counters(binary: Binary) -> bool:
    flags = _record_of(binary).flags
    return any(not flags & kind for kind in summed_counters(binary))


def check_counters(binary: Binary) -> Iterator[Finding]:
    record = _record_of(binary)
    if record.increments:
        text = (
            f"it has lanes, in which up to {LANES} threads at once count exactly. They reserve "
            f"{lanes_size(binary) / 2**20:.1f} MiB of address space"
        )
        is_host = record.flags & Linked.HOSTS_LANES
        remedy = "" if is_host else "Unless the executable has --threads too, it counts atomically."
        yield Finding(Verdict.OK, "threads", text, remedy)
    if has_plain_counters(binary):
        subject = "some of its objects have" if record.increments else "it has"
        text = f"{subject} plain counters, which are exact unless threads run the same code at once"
        yield Finding(Verdict.OK, "threads", text, "For a program with threads, add --threads.")
    elif record.obstacle:
        text = f"it has atomic counters, exact under threads but slow, because {record.obstacle}"
        yield Finding(Verdict.NOTE, "threads", text)
    elif not record.increments:
        text = "it has atomic counters, which are exact under threads"
        remedy = "On x86-64, --threads makes them cheaper." if summed_counters(binary) else ""
        yield Finding(Verdict.OK, "threads", text, remedy)


def check_running(
    pid: int, modules: list[tuple[str, Binary]], is_retrying: bool
) -> Iterator[Finding]:
    """`is_retrying` says that one of its threads may be ours."""
    threads = len(os.listdir(f"/proc/{pid}/task")) - is_retrying
    plain = [name for name, binary in modules if has_plain_counters(binary)]
    if threads > 1 and plain:
        text = (
            f"process {pid} runs {threads} threads on the plain counters of {some_of(plain)}, so "
            "counts may be too low, and lines that never ran may show as run"
        )
        yield Finding(Verdict.NOTE, "races", text, REBUILD_WITH_THREADS)
