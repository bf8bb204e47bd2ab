"""The daemon under many processes, and over many attaches."""

import contextlib
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.measure import Row, duration
from tests.benchmarks.programs import large_program
from tests.support.commands import environment, run
from tests.support.processes import Daemon, Driver

IDLE_SECONDS = 310  # takes in one checkpoint at the default interval

SNAPSHOT_LOOP = """
from shmprof.control import Collector
with Collector.connect() as collector:
    while True:
        collector.snapshot()
        print(flush=True)
"""


def own_memory(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) * 1024


def processor_seconds(daemon):
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def growth_row(work, later, earlier, when):
    sizes = [f"{size / 1e6:.1f} MB" for size in (later, earlier)]
    ratio = later / earlier
    return Row(
        work, sizes[0], f"{sizes[1]} {when}", f"{ratio:.3f} times", "at most 1.1", ratio <= 1.1
    )


def attach_times(program, daemon, count):
    output = run(program, "attach", count, daemon.socket, cwd=daemon.directory).stdout
    times = [float(line) / 1e6 for line in output.split()]
    assert len(times) == count
    return times


def p99(times):
    return statistics.quantiles(times, n=100)[98]


def idle_share(daemon):
    before = processor_seconds(daemon)
    time.sleep(IDLE_SECONDS)
    return (processor_seconds(daemon) - before) / IDLE_SECONDS


def least_checkpoint(daemon, directory):
    """The share for only reading the regions, and storing the rows that the daemon made of them."""
    state = daemon.state / "totals.db"
    with contextlib.closing(sqlite3.connect(f"file:{state}?mode=ro", uri=True)) as saved:
        rows = saved.execute("SELECT region, reading FROM marks WHERE kind='checkpoint'").fetchall()
    assert len(rows) >= 10_000
    size = 8 * daemon.ps().processes[0].counters
    with open(os.memfd_create("floor"), "r+b", 0) as regions:
        for _ in rows:
            regions.write(bytes(size))
        started = time.process_time()
        with contextlib.closing(sqlite3.connect(directory / "floor.db")) as database:
            database.executescript(
                "PRAGMA journal_mode = WAL; CREATE TABLE marks (region, reading)"
            )
            for number, row in enumerate(rows):
                os.pread(regions.fileno(), size, number * size)
                database.execute("INSERT INTO marks VALUES (?, ?)", row)
            database.commit()
        return (time.process_time() - started) / IDLE_SECONDS


def crowd(directory):
    program, _ = large_program(directory, "worker.c", 1000)
    with Daemon(directory / "daemon") as daemon:
        parent = Driver(program, "crowd", 10_000, env=daemon.env)
        try:
            parent.answer()
            regions = len(daemon.ps().processes)
            assert regions >= 10_000, regions
            quiet = attach_times(program, daemon, 3000)
            command = [sys.executable, "-c", SNAPSHOT_LOOP]
            with subprocess.Popen(
                command, env=environment(**daemon.env), stdout=subprocess.PIPE
            ) as reader:
                reader.stdout.readline()
                busy = attach_times(program, daemon, 3000)
                reader.terminate()
            daemon.wait_for_folds(left=regions)
            first, later = idle_share(daemon), idle_share(daemon)
            memory, floor = own_memory(daemon), least_checkpoint(daemon, directory)
        finally:
            parent.kill()
    yield Row(
        "Memory with 10,000 live regions",
        f"{memory / 1e6:.0f} MB",
        "",
        "",
        "under 300 MB",
        memory < 300e6,
    )
    yield Row(
        "p99 attach while those are snapshotted",
        duration(p99(busy)),
        f"{duration(p99(quiet))} with no snapshot",
        f"{p99(busy) / p99(quiet):.1f} times",
        "under 20 ms",
        p99(busy) < 0.02,
    )
    for work, share, least in (
        ("Idle with those, with the checkpoint that first saves them all", first, f"{floor:.2%}"),
        ("Idle, with a later checkpoint", later, ""),
    ):
        yield Row(work, f"{share:.2%} of a core", "", "", "under 0.5%", share < 0.005, least)


def churn(directory):
    program, _ = large_program(directory, "worker.c", 1000)
    with Daemon(directory / "daemon") as daemon:

        def state_after(attaches):
            times = attach_times(program, daemon, attaches)
            daemon.wait_for_folds()
            return own_memory(daemon), len(os.listdir(f"/proc/{daemon.process.pid}/fd")), times

        early, late = state_after(5000), state_after(95_000)
        assert daemon.snapshot().series[0].runs == 100_000
    yield growth_row("Memory after 100,000 attaches", late[0], early[0], "after 5,000")
    yield Row(
        "Descriptors then",
        str(late[1]),
        f"{early[1]} after 5,000",
        "",
        "no more",
        late[1] <= early[1] + 1,
    )
