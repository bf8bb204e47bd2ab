"""
Make the sample of version 1 of Go's manifest: a snapshot, a store, and the stock build's profile.

    python -m tests.released.go_1.make
"""

import contextlib
import tarfile
import tempfile
from pathlib import Path

from tests.support.commands import run, shmprof
from tests.support.go import Go, copy_program, cover_directory
from tests.support.processes import Daemon

SAMPLE = Path(__file__).with_name("sample.tar.xz")


def make(directory):
    go = Go()
    ours, stock = go.build_both(copy_program("source"), directory)
    run(stock, input="work 3\n", env=cover_directory("counts"))
    go.profile_in("counts")
    with Daemon("daemon") as daemon:
        run(ours, input="work 3\n", env=daemon.env)
        shmprof("push", "--to", "store", "--host", "sample", env=daemon.env)
        shmprof("snapshot", "-o", "all.snapshot", env=daemon.env)
    with tarfile.open(SAMPLE, "x:xz") as archive:
        for name in ("all.snapshot", "store", "counts.txt"):
            archive.add(name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sample-", dir="/tmp") as top, contextlib.chdir(top):
        make(Path(top))
