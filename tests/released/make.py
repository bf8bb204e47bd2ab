"""
Make a sample of every stored format, which every later release must open. Run it as root when a
release changes a format, and never replace an older sample.

    python -m tests.released.make NAME
"""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import Daemon, Driver
from tests.support.python import CLIENT

KEPT = [
    "daemon/state",
    "all.snapshot",
    "window.snapshot",
    "supplied.region",
    "store",
    "gcc-driver.gcno",
]
SCRIPT = """
import shmprof.client
def handler(value):
    if value:
        shmprof.client.Counter("requests", labels={"route": "/"}).inc()
        shmprof.client.Histogram("seconds").observe(0.25)
shmprof.client.attach(name="python", branch=True, counts=True)
for _ in range(4):
    handler(True)
"""


def make():
    """Each name's `handler` is called as often as test_samples.py says."""
    for name in ("driver.c", "seccomp.h"):
        shutil.copy(PROGRAMS / name, name)
    shmprof("cc", "--pgo", CLANG, "-O1", "driver.c", "-o", "llvm")
    shmprof("cc", "--pgo", Gcc(MAIN_GCC).cc, "-O1", "-w", "driver.c", "-o", "gcc")
    Path("script.py").write_text(SCRIPT)
    with open("supplied.region", "w+b") as region:
        region.truncate(int(shmprof("size", "llvm").stdout))
        env = {"SHMPROF_REGION_FD": region.fileno()}
        run("./llvm", "hot 9,cold 1", env=env, pass_fds=[region.fileno()])

    with Daemon("daemon", backing="file") as daemon:
        run("./llvm", "hot 2", env=daemon.env)
        shmprof("window", "run", "stopped", "--", "./gcc", "hot 3", env=daemon.env)
        shmprof("window", "start", "open", env=daemon.env)
        run("/usr/bin/python3", "script.py", env=daemon.env | CLIENT)
        shmprof("push", "--to", "store", "--host", "sample", env=daemon.env)
        unfolded = Driver("./llvm", env=daemon.env | {"SHMPROF_LABELS": "k=v"}).do("hot 5")
        shmprof("snapshot", "-o", "all.snapshot", env=daemon.env)
        shmprof("snapshot", "--window", "stopped", "-o", "window.snapshot", env=daemon.env)
    unfolded.kill()


def main():
    output = Path(__file__).with_name(f"{sys.argv[1]}.tar.xz")
    with tempfile.TemporaryDirectory(prefix="sample-", dir="/tmp") as directory:
        os.chdir(directory)
        make()
        with tarfile.open(output, "x:xz") as archive:
            for path in KEPT:
                archive.add(path)


if __name__ == "__main__":
    main()
