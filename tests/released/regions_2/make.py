"""
Make the sample of version 2 of regions, which has lanes, and of a snapshot with racing threads.

    python -m tests.released.regions_2.make
"""

import os
import tarfile
import tempfile
from pathlib import Path

from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG

SAMPLE = Path(__file__).with_name("sample.tar.xz")


def make():
    source = ["-DCREW", "-O1", "-w", PROGRAMS / "driver.c"]
    shmprof("cc", "--coverage", "--threads", CLANG, *source, "-o", "lanes")
    shmprof("cc", "--coverage", CLANG, *source, "-o", "plain")
    with open("lanes.region", "wb") as region:
        region.truncate(int(shmprof("size", "lanes").stdout))
    run("./lanes", "together 2 10,attach_region lanes.region,together 5 1000,work 3")
    shmprof("run", "-o", "racing.snapshot", "./plain", "together 1 7")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sample-", dir="/tmp") as directory:
        os.chdir(directory)
        make()
        with tarfile.open(SAMPLE, "x:xz") as archive:
            archive.add("lanes.region")
            archive.add("racing.snapshot")
