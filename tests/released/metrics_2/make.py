"""
Make the sample of version 2 of a metric's manifest, and of levels: a snapshot, a state directory, a
supplied region with seats, and prometheus_client's scrape of the same work.

    python -m tests.released.metrics_2.make
"""

import contextlib
import json
import tarfile
import tempfile
from pathlib import Path

from tests.support.commands import shmprof
from tests.support.metered import Twins
from tests.support.processes import Daemon, Driver

SAMPLE = Path(__file__).with_name("sample.tar.xz")


def work(name, **options):
    """Saves the samples that are expected when every process has ended, and the pids."""
    twins = Twins(Driver, directory=f"{name}.prometheus", **options)
    twins.run(0, "attach(name='web')")
    twins.recycle(range(1, 5))
    for driver in (twins.ours, twins.theirs):
        driver.finish()
    twins.mark_dead(0)
    expected = {"numbers": list(twins.our_numbers.items()), "samples": repr(twins.expected())}
    Path(f"{name}.json").write_text(json.dumps(expected))


def make():
    with Daemon("daemon") as daemon:
        work("daemon", env=daemon.env)
        daemon.wait_for_folds()
        shmprof("snapshot", "-o", "all.snapshot", env=daemon.env)
    with open("seats.region", "w+b") as file:
        file.truncate(4 << 20)
        work("seats", env={"SHMPROF_REGION_FD": file.fileno()}, pass_fds=[file.fileno()])
    with tarfile.open(SAMPLE, "x:xz") as archive:
        for name in ("all.snapshot", "daemon/state", "daemon.json", "seats.region", "seats.json"):
            archive.add(name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="sample-", dir="/tmp") as top, contextlib.chdir(top):
        make()
