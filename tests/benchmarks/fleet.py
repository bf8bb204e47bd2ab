"""`pull` for 100 and for 1,000 hosts, and what one host's push costs."""

import secrets
import statistics
import sys
import time
from dataclasses import replace

from shmprof.control import Delta
from shmprof.fleet.deltas import encode_delta, stamp_of
from shmprof.fleet.objects import Objects
from shmprof.fleet.place import Place
from shmprof.profile.snapshot_file import load
from tests.benchmarks.measure import Row, alternate, duration, ratio_row, seconds
from tests.benchmarks.programs import large_program
from tests.support.commands import SHMPROF, run, shmprof
from tests.support.compilers import LLVM_PROFDATA
from tests.support.fleet import clickhouse_rows, objects_in, push
from tests.support.network import Network
from tests.support.processes import Daemon, Driver, calls_in
from tests.support.s3 import BUCKET, KEYS, S3, upload
from tests.support.stock import counters_in, export_profdata

FUNCTIONS = 10_000
KINDS_OF_HOST = 20

# Linux starts a child's peak at its parent's size, so the parent has to be a small one.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def _real_hosts(directory):
    """Each runs the program with another seed and pushes. Returns their snapshots and raw files."""
    ours, stock = large_program(directory, "worker.c", FUNCTIONS)
    snapshots, files, times = [], [], []
    with Daemon(directory / "daemon") as daemon:
        for seed in range(1, KINDS_OF_HOST + 1):
            files.append(directory / f"{seed}.profraw")
            run(stock, "hold", seed, env={"LLVM_PROFILE_FILE": files[-1]})
            process = Driver(ours, "hold", seed, env=daemon.env)
            process.answer()
            process.finish()
            snapshots.append(daemon.snapshot())
            times.append(seconds(lambda: push(daemon, directory / "real")))
            daemon.forget()
    return snapshots, files, statistics.median(times)


def _simulate(directory, hosts, snapshots):
    """A store in which each host has pushed what one of the real ones did."""
    store, real = directory / f"store-{hosts}", directory / "real"
    objects, tables = Objects(Place.parse(str(store)), writing=True), objects_in(real, "counts")
    shared = [*objects_in(real, "manifests"), *objects_in(real, "functions"), *real.glob("*.json")]
    for path in shared:
        objects.put(str(path.relative_to(real)), path.read_bytes())
    for host in range(hosts):
        snapshot = replace(snapshots[host % KINDS_OF_HOST], taken_at=time.time())
        delta = Delta(secrets.token_hex(16), f"host-{host}", snapshot)
        for key, data in encode_delta(delta):
            objects.put(key, data)
        objects.put(stamp_of(delta).table("counts"), tables[host % KINDS_OF_HOST].read_bytes())
    return store


def _timed(command, peaks, runner=run, **options):
    def measure():
        started = time.perf_counter()
        peaks.append(int(runner(sys.executable, "-S", "-c", PEAK, *command, **options).stdout))
        return time.perf_counter() - started

    return measure


def pull(directory):
    snapshots, files, push_time = _real_hosts(directory)
    sizes = [
        objects_in(directory / "real", kind)[0].stat().st_size for kind in ("deltas", "counts")
    ]
    yield Row(
        "One push of 100,000 counters",
        duration(push_time),
        result=f"delta {sizes[0] / 1e3:.0f} kB, table {sizes[1] / 1e3:.0f} kB",
    )
    ours, stock = directory / "ours.snapshot", directory / "stock.profdata"
    times, memory = {}, {}
    for hosts in (100, 1000):
        store, peaks, stock_peaks = _simulate(directory, hosts, snapshots), [], []
        raw = [files[host % KINDS_OF_HOST] for host in range(hosts)]
        times[hosts], merges = alternate(
            5,
            _timed([SHMPROF, "pull", "--from", store, "-o", ours], peaks),
            _timed([LLVM_PROFDATA, "merge", "-j", 2, *raw, "-o", stock], stock_peaks),
        )
        assert counters_in(export_profdata(directory / "out", ours)) == counters_in(stock)
        memory[hosts] = statistics.median(peaks)
        peer = f"and {statistics.median(stock_peaks) / 1e6:.0f} MB, llvm-profdata merge -j 2"
        yield ratio_row(f"pull of {hosts:,} hosts", times[hosts], peer, merges)
    yield ratio_row("pull of 1,000 hosts", times[1000], "for 100", times[100], 10)
    growth = memory[1000] / memory[100]
    megabytes = f"{memory[1000] / 1e6:.1f} MB", f"{memory[100] / 1e6:.1f} MB for 100"
    yield Row("Its peak memory", *megabytes, f"{growth:.3f} times", "at most 1.1", growth <= 1.1)
    yield from _elsewhere(directory, store, calls_in(load(ours)))


def _elsewhere(directory, store, calls):
    """The store of 1,000 hosts in an S3 server on the same machine, and in ClickHouse."""
    with Network() as network:
        S3(network, directory / "s3")
        url, output = f"s3://{BUCKET}/fleet", directory / "from-s3.snapshot"
        upload(network, store, url)
        query = shmprof("sql", "hottest", "--engine", "clickhouse", "--from", store).stdout
        rows = {}
        local, remote, engine = alternate(
            3,
            _timed([SHMPROF, "pull", "--from", store, "-o", output], []),
            _timed([SHMPROF, "pull", "--from", url, "-o", output], [], network.run, env=KEYS),
            lambda: seconds(
                lambda: rows.update((row[0], row[3]) for row in clickhouse_rows(network, query))
            ),
        )
    assert rows == {name: count for name, count in calls.items() if count}
    assert calls_in(load(output)) == calls
    yield ratio_row("pull of 1,000 hosts from SeaweedFS", remote, "from a directory", local)
    yield ratio_row("`hottest` for 1,000 hosts in chdb", engine, "pull", local)
