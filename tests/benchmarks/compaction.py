"""30 days of 100 hosts that push hourly, before and after `compact`, in a directory and in S3."""

import datetime
import json
import statistics
import sys
import time

from shmprof.profile.snapshot_file import load
from tests.benchmarks.fleet import PEAK
from tests.benchmarks.measure import Row, duration, seconds
from tests.support.commands import SHMPROF
from tests.support.compilers import Builder
from tests.support.fleet import clickhouse_rows, duckdb_rows
from tests.support.history import DAY, HOUR, History, Run, midnight, real_delta
from tests.support.network import Network
from tests.support.processes import Daemon, calls_in
from tests.support.s3 import BUCKET, KEYS, S3, upload

HOSTS, DAYS = 100, 30
# The days lie in two months, so that some end up in a month's pack and some in their own.
FIRST_DAY = "2025-03-17"

COUNT = """
import sys
from obstore.store import from_url
store = from_url(sys.argv[1], client_options={"allow_http": True})
sizes = [one["size"] for page in store.list(chunk_size=1000) for one in page]
print([len(sizes), sum(sizes)])
"""


def _simulate(directory):
    program = Builder(directory).driver()
    with Daemon(directory / "daemon") as daemon:
        recorded = [real_delta(daemon, program, Run("web", "1", 37 * n + 1)) for n in range(20)]
    history = History(recorded, directory / "store")
    for hour in range(24 * DAYS):
        for host in range(HOSTS):
            at = midnight(FIRST_DAY) + hour * HOUR + 30 * host
            history.push(f"host-{host}", at, has_loss=hour % 100 == host)
    return history


class _Store:
    """Each reading of it is checked against the tally."""

    def __init__(self, network, url, history, output):
        self._network, self._url, self._history, self._output = network, url, history, output

    def _shmprof(self, *arguments):
        return self._network.shmprof(*arguments, env=KEYS).stdout

    def objects(self):
        return json.loads(
            self._network.run(sys.executable, "-c", COUNT, self._url, env=KEYS).stdout
        )

    def pull(self, *options, **selection):
        command = ["pull", "--from", self._url, *options, "-o", self._output]
        taken = seconds(lambda: self._shmprof(*command))
        snapshot = load(self._output)
        self.calls = {name: count for name, count in calls_in(snapshot).items() if count}
        assert self.calls["handler"] == self._history.calls(**selection)
        assert selection or [loss.times for loss in snapshot.losses] == [self._history.losses]
        return taken

    def hottest(self, engine):
        """After a pull of everything."""
        query = self._shmprof("sql", "hottest", "--engine", engine, "--from", self._url)
        started = time.perf_counter()
        is_duckdb = engine == "duckdb"
        rows = duckdb_rows(query) if is_duckdb else clickhouse_rows(self._network, query, KEYS)
        assert {row[0]: row[3] for row in rows} == self.calls
        return time.perf_counter() - started

    def compact(self):
        end = datetime.date.fromisoformat(FIRST_DAY) + datetime.timedelta(DAYS)
        command = [SHMPROF, "compact", "--store", self._url, "--before", end, "--grace", 0]
        started = time.perf_counter()
        said = self._network.run(sys.executable, "-S", "-c", PEAK, *command, env=KEYS).stdout
        return time.perf_counter() - started, int(said.split()[-1])


def _measure(where, store, timed_engines):
    """ClickHouse is asked only afterwards, since it would take longer than all the rest."""

    def read(rounds):
        day = midnight(FIRST_DAY) + 3 * DAY
        store.pull("--since", f"@{day}", "--until", f"@{day + DAY}", since=day, until=day + DAY)
        times = {"pull of one host": store.pull("--host", "host-7", hosts={"host-7"})}
        times["pull"] = statistics.median(store.pull() for _ in range(rounds))
        times |= {f"`hottest` in {engine}": store.hottest(engine) for engine in timed_engines}
        return store.objects(), store.calls, times

    (count, size), calls, before = read(1)
    taken, peak = store.compact()
    (new_count, new_size), new_calls, after = read(3)
    assert new_calls == calls
    clickhouse = duration(store.hottest("clickhouse"))
    yield Row(f"compact {where}", duration(taken), result=f"{peak / 1e6:.0f} MB of memory")
    fewer = count / new_count
    verdict = f"{fewer:.0f} times fewer", "at least 50", fewer >= 50
    yield Row("Its objects", f"{new_count:,}", f"{count:,} before", *verdict)
    yield Row("Their bytes", f"{new_size / 1e6:.1f} MB", f"{size / 1e6:.0f} MB before")
    for work, ours in after.items():
        ratio = before[work] / ours
        target = ("at least 10", ratio >= 10) if work == "pull" else ()
        against = f"{duration(before[work])} before"
        yield Row(work, duration(ours), against, f"{ratio:.1f} times faster", *target)
    yield Row("`hottest` in clickhouse", clickhouse, result="equal to pull")


def compact(directory):
    history, output = _simulate(directory), directory / "pulled"
    with Network() as network:
        store = _Store(network, (directory / "store").as_uri(), history, output)
        yield from _measure("in a directory", store, ["duckdb"])


def compact_s3(directory):
    history, output = _simulate(directory), directory / "pulled"
    with Network() as network:
        S3(network, directory / "s3")
        url = f"s3://{BUCKET}/fleet"
        upload(network, directory / "store", url)
        yield from _measure("in SeaweedFS", _Store(network, url, history, output), [])
