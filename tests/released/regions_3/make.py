"""
Make the sample of version 3 of regions, which has a bundle of named counters.

    python -m tests.released.regions_3.make
"""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support.commands import run

SAMPLE = Path(__file__).with_name("sample.tar.xz")

PROGRAM = """
import os
from shmprof.client import Counter, attach
counters = [Counter("jobs", {"kind": number}) for number in range(12)]
attach(name="sample", source=[])
child = os.fork()
for number, counter in enumerate(counters):
    counter.inc(number if child else 100)
child and os.wait()
"""


def make():
    with open("bundles.region", "wb+") as region:
        region.truncate(1 << 20)
        env = {"SHMPROF_REGION_FD": region.fileno()}
        run(sys.executable, "-c", PROGRAM, env=env, pass_fds=[region.fileno()])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sample-", dir="/tmp") as directory:
        os.chdir(directory)
        make()
        with tarfile.open(SAMPLE, "x:xz") as archive:
            archive.add("bundles.region")
