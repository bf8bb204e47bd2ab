"""
Two compactions at a time are killed at random, while deltas arrive late or again and `pull` runs.

    python -m tests.soak.compaction [SEED [KILLS]]
"""

import random
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shmprof.profile.snapshot_file import load
from tests.support.compilers import Builder
from tests.support.fleet import clickhouse_rows, duckdb_rows
from tests.support.history import DAY, History, midnight, record
from tests.support.network import Network
from tests.support.processes import calls_in
from tests.support.s3 import BUCKET, KEYS, S3, upload

HOSTS = 4
START = midnight("2025-01-20")

# It runs the real command, and says when it begins a change, so that a kill can be aimed at that.
COMPACT = """
import os, sys
from shmprof.cli.main import main
from shmprof.fleet.objects import Objects
def tell_of(name):
    change = getattr(Objects, name)
    def told(self, what, *rest):
        if what and what != "shmprof-store.json":
            os.write(1, f"step {name}\\n".encode())
        return change(self, what, *rest)
    setattr(Objects, name, told)
for name in ("put", "put_if_absent", "delete"):
    tell_of(name)
sys.exit(main())
"""


class Soak:
    def __init__(self, directory, network, url, recorded, seed):
        self._directory, self._network, self._url = directory, network, url
        self._dice, self._is_local = random.Random(seed), url.startswith("file:")
        self._outbox = directory / ("store" if self._is_local else "outbox")
        self._history, self._pushed, self._days = History(recorded, self._outbox), [], 0
        self.kills = Counter()

    def _push(self):
        """A new day, a delta for an earlier one, and some retries."""
        history, dice = self._history, self._dice
        for host in range(HOSTS):
            for hour in (3, 15):
                at = START + self._days * DAY + hour * 3600 + host
                self._pushed.append(history.push(f"host-{host}", at, dice.random() < 0.2))
        self._days += 1
        history.push(f"late-{self._days}", START + dice.randrange(self._days * DAY))
        for own in dice.sample(self._pushed, 3):
            history.upload(own)
        if not self._is_local:
            upload(self._network, self._outbox, self._url)
            for path in [path for path in self._outbox.rglob("*") if path.is_file()]:
                path.unlink()

    def _compact(self):
        options = ["--store", self._url, "--before", f"@{START + self._days * DAY}", "--grace", 0]
        command = [sys.executable, "-c", COMPACT, "compact", *options]
        return self._network.start(*command, env=KEYS, stdout=subprocess.PIPE)

    def _pull(self):
        file = self._directory / "pulled"
        self._network.shmprof("pull", "--from", self._url, "-o", file, env=KEYS)
        snapshot = load(file)
        assert calls_in(snapshot)["handler"] == self._history.calls()
        assert sum(loss.times for loss in snapshot.losses) == self._history.losses

    def _query(self):
        engine = "duckdb" if self._is_local else "clickhouse"
        command = ["sql", "hottest", "--engine", engine, "--from", self._url]
        query = self._network.shmprof(*command, env=KEYS).stdout
        rows = duckdb_rows(query) if self._is_local else clickhouse_rows(self._network, query, KEYS)
        assert {row[0]: row[3] for row in rows}["handler"] == self._history.calls()

    def _kill(self, process, steps):
        """Only a kill that meets a running compaction counts."""
        with process:
            for line in process.stdout:
                if line.startswith("step") and (steps := steps - 1) < 0:
                    process.kill()
                    if process.wait() == -signal.SIGKILL:
                        self.kills[line.split()[1]] += 1
                        return
        assert process.returncode == 0

    def run(self, kills):
        with ThreadPoolExecutor(2) as pool:
            while self.kills.total() < kills:
                self._push()
                steps = [self._dice.randrange(most) for most in (8, 30)]
                ends = [pool.submit(self._kill, self._compact(), own) for own in steps]
                while not all(end.done() for end in ends):
                    self._pull()
                for end in ends:
                    end.result()
                self._pull()
                self._query()
        self._kill(self._compact(), float("inf"))
        self._pull()
        self._query()
        return self.kills


def main(seed=0, kills=100):
    with tempfile.TemporaryDirectory(prefix="shmprof-", dir="/tmp") as name, Network() as network:
        directory = Path(name)
        recorded = record(directory / "daemon", Builder(directory).driver())
        for url in ((directory / "store").as_uri(), f"s3://{BUCKET}/compacted"):
            if url.startswith("s3:"):
                S3(network, directory / "s3")
            done = Soak(directory, network, url, recorded, seed).run(kills)
            print(
                f"{url}: exact after {done.total()} kills, by their step: {dict(done)}", flush=True
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
