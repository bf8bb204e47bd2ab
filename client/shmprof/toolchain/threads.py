"""
What a link does about threads: before it, add the starter, and after it, record or rewrite.

The starter wraps an executable's pthread_create, to count its threads. With --threads, a dynamic
executable also exports that function and finds libc's with dlsym. That gives a lane to the threads
of all libraries, such as those of std::thread, OpenMP and Rust. The executable's own calls of
thrd_create are wrapped too.

The warning about plain counters needs the number of threads. An executable reports those that it
starts itself at once. Those of its libraries are reported when it attaches, forks or exits, with
glibc 2.32 or later. The daemon also looks in /proc, each second in a process's first minute and at
every reading. A thread that has bypassed the starter is the loss `crowded` only if the process has
no other threads, and only once it forks or exits.
"""

import importlib
import os
from dataclasses import replace
from enum import Enum, auto

from shmprof.elf.binary import Binary
from shmprof.elf.counters import X86_64, exact_kinds, summed_counters
from shmprof.elf.imports import find_hazardous_call
from shmprof.elf.record import Linked, Record, encode_record, read_record
from shmprof.toolchain import flags
from shmprof.toolchain.execute import note
from shmprof.toolchain.library import find_library

# Their runtimes take the place of pthread_create, as our starter would.
_INTERCEPTING = {"address", "hwaddress", "thread", "memory", "leak", "dataflow", "realtime"}
_INTERCEPTING |= {"safe-stack", "safestack", "numerical", "type"}


class Output(Enum):
    """What a link makes, as far as its command line shows."""

    DYNAMIC = auto()
    STATIC = auto()
    LIBRARY = auto()
    SANITIZED = auto()
    OWN_STARTER = auto()
    UNKNOWN = auto()


_OBSTACLES = {
    Output.SANITIZED: "a sanitizer starts its threads",
    Output.OWN_STARTER: "it has a pthread_create of its own",
    Output.UNKNOWN: "its options do not show that it is linked statically",
}


def intercepts_threads(sanitizers: list[str]) -> bool:
    """Each item is a flag's value, such as `address,undefined`."""
    return any(name in _INTERCEPTING for value in sanitizers for name in value.split(","))


def starter_words(
    output: Output, threads: bool, compiler: list[str], target: str | None
) -> list[str]:
    """What a link needs, after libshmprof, so that an executable's threads are seen."""
    if output not in (Output.DYNAMIC, Output.STATIC):
        return []
    options = {flags.STARTER_NAME: flags.STARTER_OPTIONS}
    if threads and output == Output.DYNAMIC:
        options = {flags.EXPORTED_STARTER_NAME: flags.EXPORTED_STARTER_OPTIONS}
    if threads:
        options[flags.C11_STARTER_NAME] = flags.C11_STARTER_OPTIONS
    return [*options.values(), *(find_library(compiler, target, name) for name in options)]


def has_wrong_starter(binary: Binary, output: Output, threads: bool) -> bool:
    """A link can be static in ways that its options do not show, and could then start no thread."""
    return threads and output == Output.DYNAMIC and ".interp" not in binary.sections


def finish(binary: Binary, output: Output, threads: bool, expects_atomics: bool) -> None:
    """Record in the binary whether its counters are exact under threads, and give it its lanes."""
    if read_record(binary) is None:
        return
    exact, hazard = exact_kinds(binary, threads or expects_atomics), find_hazardous_call(binary)
    record = Record(exact | Linked.FORBIDS_LANES if hazard else exact)
    if threads:
        obstacle = _OBSTACLES.get(output, hazard)
        obstacle = obstacle if binary.machine == X86_64 else "only x86-64 has lanes"
        record = replace(record, obstacle=obstacle) if obstacle else _with_lanes(binary, exact)
    if record != Record() and not record.increments:
        offset, data = encode_record(binary, record)
        with open(binary.path, "r+b") as file:
            file.seek(offset)
            file.write(data)
    if threads and any(not record.flags & kind for kind in summed_counters(binary)):
        note(
            f"some objects in {binary.path} seem to have plain counters, which threads race on. "
            "Compile all of them with --threads"
        )
    elif record.obstacle and binary.machine == X86_64:
        note(
            f"{binary.path} keeps atomic counters, which are exact but slower, because "
            + record.obstacle
        )


def load_readers(threads: bool) -> None:
    """What follows a link takes as long to import as to run, so this is done while it waits."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy starts threads that we never use
    importlib.import_module("shmprof.elf.lanes" if threads else "elftools.elf.elffile")


def _with_lanes(binary: Binary, exact: Linked) -> Record:
    from shmprof.elf.lanes import add_lanes

    return add_lanes(binary, exact)
