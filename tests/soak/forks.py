"""
Servers that fork for each request, against a daemon that may open 1,024 descriptors.

    python -m tests.soak.forks
"""

import os
import re
import sys
import tempfile
import threading
import time
from pathlib import Path

from shmprof.protocol.region import REGION_NAME
from tests.support.commands import PROGRAMS, SHMPROF, run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import Daemon, calls_in
from tests.support.python import CLIENT, write

LIMIT = ["prlimit", "--nofile=1024"]
WIDTH, CALLS, FILES = 8, 10, 500
MOST_SECONDS_FOR_PS = 0.5

PYTHON_SERVER = f"""
    import importlib, os, sys
    import shmprof.client

    shmprof.client.attach(counts=True)
    modules = [importlib.import_module(f"app.part_{{number}}") for number in range({FILES})]
    running = 0
    for request in range(int(sys.argv[1])):
        if running == {WIDTH}:
            assert os.wait()[1] == 0
            running -= 1
        if not os.fork():
            for call in range({CALLS}):
                modules[(request + call) % {FILES}].handler()
            os._exit(0)
        running += 1
    for _ in range(running):
        assert os.wait()[1] == 0
"""


def resources(daemon):
    """Its descriptors, its own memory in MB, and that of the regions that it holds."""
    descriptors, shared = list(Path(f"/proc/{daemon.process.pid}/fd").iterdir()), 0
    for path in descriptors:
        try:
            shared += path.stat().st_blocks * 512 if REGION_NAME in os.readlink(path) else 0
        except FileNotFoundError:
            continue
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return len(descriptors), int(re.search(r"RssAnon:\s+(\d+)", status)[1]) >> 10, shared >> 20


def watch(daemon, is_done, samples):
    while not is_done.wait(0.1):
        started = time.monotonic()
        run(SHMPROF, "ps", env=daemon.env)
        samples.append((time.monotonic() - started, *resources(daemon)))


def serve(name, command, children, env=None):
    """Returns the faults. Checkpoints are frequent, so that `ps` has long work to get past."""
    samples, is_done = [], threading.Event()
    with Daemon(
        Path(f"{name}-daemon").absolute(), config="checkpoint_every = 10", prefix=LIMIT
    ) as daemon:
        watcher = threading.Thread(target=watch, args=[daemon, is_done, samples])
        watcher.start()
        started = time.monotonic()
        run(*LIMIT, *command, env=daemon.env | (env or {}), timeout=3600)
        seconds = time.monotonic() - started
        is_done.set()
        watcher.join()
        snapshot = daemon.snapshot()
    calls, runs = calls_in(snapshot)["handler"], max(one.runs for one in snapshot.series)
    third = len(samples) // 3
    thirds = (samples[:third], samples[third : 2 * third], samples[2 * third :])
    first, middle, last = ([max(column) for column in zip(*one, strict=True)] for one in thirds)
    print(f"{name}: {children} children in {seconds:.0f} s, {calls} calls, {len(samples)} times ps")
    for label, row in (("first", first), ("middle", middle), ("last", last)):
        print(
            "  {} third, at most: ps {:.2f} s, {} descriptors, {} MB own, {} MB shared".format(
                label, *row
            ),
            flush=True,
        )
    checks = {
        f"counted {calls} calls in {runs} runs": (calls, runs) == (children * CALLS, children + 1),
        f"has losses: {snapshot.losses}": not snapshot.losses,
        "ps was slow": max(first[0], middle[0], last[0]) < MOST_SECONDS_FOR_PS,
        "resources grew": all(
            now <= max(before) * 1.1 + 4
            for now, *before in zip(last[1:], first[1:], middle[1:], strict=True)
        ),
    }
    return [f"{name}: {fault}" for fault, holds in checks.items() if not holds]


def main():
    faults = []
    with tempfile.TemporaryDirectory(prefix="shmprof-forks-", dir="/tmp") as directory:
        os.chdir(directory)
        programs = {
            "clang": [CLANG],
            "gcc": [Gcc(MAIN_GCC).cc],
            "clang-threads": ["--threads", CLANG],
            "gcc-threads": ["--threads", Gcc(MAIN_GCC).cc],
        }
        for name, compiler in programs.items():
            shmprof("cc", "--coverage", *compiler, "-w", PROGRAMS / "driver.c", "-o", name)
            faults += serve(name, [f"./{name}", f"serve 100000 {WIDTH} work {CALLS}"], 100_000)
        for number in range(FILES):
            write(f"app/part_{number}.py", f"def handler():\n    return {number}\n")
        server = [sys.executable, write("server.py", PYTHON_SERVER), 20_000]
        faults += serve("python", server, 20_000, CLIENT)
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
