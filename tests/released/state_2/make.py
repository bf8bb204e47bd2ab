"""
Make the sample of version 2 of the state directory, which has stamps. It also has a snapshot with
stamps, and a store whose tables have times. `setup` ran before the time in `between`, and `handler`
ran both before and after it.

    python -m tests.released.state_2.make
"""

import os
import tarfile
import tempfile
from pathlib import Path

from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG
from tests.support.fleet import push
from tests.support.processes import Daemon
from tests.support.unused import now

SAMPLE = Path(__file__).with_name("sample.tar.xz")


def make():
    shmprof("cc", "--coverage", CLANG, PROGRAMS / "driver.c", "-o", "driver")
    with Daemon(Path("daemon").absolute()) as daemon:
        run("./driver", "setup,work 1", env=daemon.env)
        push(daemon)
        Path("between").write_text(str(now()))
        run("./driver", "work 2", env=daemon.env)
        push(daemon)
        shmprof("snapshot", "-o", "stamped.snapshot", env=daemon.env)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sample-", dir="/tmp") as directory:
        os.chdir(directory)
        make()
        with tarfile.open(SAMPLE, "x:xz") as archive:
            for name in ("daemon/state", "store", "stamped.snapshot", "between"):
                archive.add(name)
