"""
Make the sample of version 1 of heads, packs, ledgers and templates, and of version 2 of deltas.

    python -m tests.released.packs_1.make

A script ran from a new folder on each of `DAYS`, and was pushed by the host of that day. January
is a month's pack, with a delta that was uploaded again. Then come a day's pack and a plain delta.
"""

import os
import sys
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

from shmprof.control import Collector
from shmprof.fleet.identity import identify
from shmprof.fleet.objects import Objects
from shmprof.fleet.place import Place
from shmprof.fleet.push import encode_objects
from shmprof.protocol.losses import Loss
from tests.support.commands import shmprof
from tests.support.history import HOUR, midnight
from tests.support.processes import Daemon
from tests.support.python import write

SAMPLE = Path(__file__).with_name("sample.tar.xz")
# The host, and how often `handler` was called.
DAYS = {"2025-01-30": ("a", 1), "2025-01-31": ("b", 20), "2025-02-01": ("a", 300)}
DAYS |= {"2025-02-02": ("b", 4000)}
SCRIPT = "import sys\ndef handler(): pass\nfor _ in range(int(sys.argv[1])): handler()\n"


def _objects_of(daemon, day, host, calls):
    write(f"{day}/app.py", SCRIPT)
    python = ["--python", "--counts", "--name", "app", "--", sys.executable, "app.py", calls]
    shmprof("run", *python, cwd=day, env=daemon.env)
    with Collector.connect(daemon.socket) as collector:
        collector.cut("sample", "sample", host)
        collector.delivered((delta := collector.pending("sample")).id)
    at = float(midnight(day) + HOUR)
    losses = (Loss(delta.snapshot.series[0].source, "refused", at),)
    snapshot = replace(delta.snapshot, taken_at=at, started_at=None, losses=losses)
    shared, own, _ = encode_objects(replace(delta, snapshot=snapshot))
    return {key: one.encode() for key, one in shared.items()} | own


def make():
    objects = Objects(Place.parse("store"), writing=True)
    identify(objects, create=True)
    with Daemon(Path("daemon").absolute()) as daemon:
        pushes = [_objects_of(daemon, day, *rest) for day, rest in DAYS.items()]
    for key, data in (pair for one in pushes for pair in one.items()):
        objects.put(key, data)
    shmprof("compact", "--store", "store", "--before", "2025-02-02", "--grace", 0)
    for key, data in pushes[0].items():
        objects.put(key, data)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sample-", dir="/tmp") as directory:
        os.chdir(directory)
        make()
        with tarfile.open(SAMPLE, "x:xz") as archive:
            archive.add("store")
