"""
Make the sample of version 2 of processes.db, with its journal. The daemon was killed while a
process called `journalled` ran, whose record is in the journal alone.

    python -m tests.released.records_2.make
"""

import contextlib
import os
import sqlite3
import tarfile
import tempfile
from pathlib import Path

from tests.support.client import RawClient
from tests.support.processes import Daemon

SAMPLE = Path(__file__).with_name("sample.tar.xz")


def make():
    with Daemon(Path("daemon").absolute()) as daemon, RawClient(daemon.socket) as client:
        client.attach(name=b"journalled")
        daemon.kill()
    with contextlib.closing(sqlite3.connect("daemon/state/processes.db")) as records:
        assert not records.execute("SELECT * FROM regions").fetchall(), "a sweep came first"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sample-", dir="/tmp") as directory:
        os.chdir(directory)
        make()
        with tarfile.open(SAMPLE, "x:xz") as archive:
            archive.add("daemon/state")
