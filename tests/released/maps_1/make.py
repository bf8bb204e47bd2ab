"""
Make the sample of version 1 of maps: a snapshot and a store, from clang, GCC and Python.

    python -m tests.released.maps_1.make
"""

import os
import tarfile
import tempfile
from pathlib import Path

from tests.support.commands import run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import Daemon

SAMPLE = Path(__file__).with_name("sample.tar.xz")
C = """void used(void) {}
void unused(void) {}
int main(void) {
    for (int n = 0; n < 3; n++)
        used();
}
"""
PYTHON = """def used():
    pass
def unused():
    pass
for _ in range(3):
    used()
"""


def make():
    with Daemon("daemon") as daemon:
        for name, compiler in (("clang", CLANG), ("gcc", Gcc(MAIN_GCC).cc)):
            Path(f"by_{name}.c").write_text(C)
            shmprof("cc", "--coverage", compiler, f"by_{name}.c", "-o", name)
            run(f"./{name}", env=daemon.env)
        Path("script.py").write_text(PYTHON)
        shmprof("run", "--python", "--counts", "/usr/bin/python3", "script.py", env=daemon.env)
        shmprof("push", "--to", "store", "--host", "sample", env=daemon.env)
        shmprof("snapshot", "-o", "all.snapshot", env=daemon.env)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sample-", dir="/tmp") as directory:
        os.chdir(directory)
        make()
        with tarfile.open(SAMPLE, "x:xz") as archive:
            archive.add("all.snapshot")
            archive.add("store")
