"""
Kill clients and the daemon at random, and hold the totals against the clients' own tallies.

    make chaos [SEED=N]
"""

import collections
import itertools
import os
import random
import signal
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.messages import Role
from shmprof.protocol.source import Selector
from tests.support.client import RawClient
from tests.support.compilers import Builder
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.pools import pools_of
from tests.support.processes import Daemon, Driver, calls_in

BACKINGS = ("file", "shm", "memfd")


@dataclass
class Outcome:
    daemon_kills: int = 0
    kills_in_folds: int = 0
    client_kills: int = 0
    clients: int = 0
    short: int = 0
    kills_with_pools: int = 0
    faults: list = field(default_factory=list)


class Chaos:
    """Each client has a name of its own, so that no error in one can hide an error in another."""

    def __init__(self, driver, directory, backing, seed, threads):
        self.driver, self.backing, self.threads = driver, backing, threads
        self.chance = random.Random(seed)
        self.daemon = Daemon(directory, backing, config="checkpoint_every = 0.2")
        self.clients = {}
        self.done = collections.Counter()  # calls that a client has confirmed
        self.begun = collections.Counter()  # and those that it was killed in
        self.forked = set()
        self.outcome = Outcome()

    def add_client(self):
        name = f"client-{self.outcome.clients}"
        self.outcome.clients += 1
        env = self.daemon.env | {"SHMPROF_NAME": name, "SHMPROF_TIMEOUT": 60}
        self.clients[name] = Driver(self.driver, env=env, cwd=self.daemon.directory).do("status")

    def job(self, size):
        """A command, and the calls of `handler` that it makes."""
        return (f"dispatching 3 {size}", 6 * size) if self.threads else (f"work {size}", size)

    def work(self):
        for name, client in self.clients.items():
            command, calls = self.job(self.chance.randint(1, 1000))
            # A child's region is a memfd on every backing, so only every third client forks.
            if int(name.split("-")[1]) % 3 == 0 and self.chance.random() < 0.4:
                children = self.chance.choice([2, 2, 100])  # so many make a pool
                command, calls = f"serve {children} 2 {command}", calls * children
                self.forked.add(name)
            client.do(command)
            self.done[name] += calls

    def kill_client(self):
        name = self.chance.choice(sorted(self.clients))
        client = self.clients.pop(name)
        if self.chance.random() < 0.25:
            command, self.begun[name] = self.job(1_000_000)
            client.tell(command)
        client.kill()
        self.outcome.client_kills += 1

    def kill_daemon(self):
        """Half of the time in a fold, which a request to forget nothing starts at once."""
        self.outcome.kills_with_pools += bool(pools_of(self.daemon))
        if self.chance.random() < 0.5:
            self.kill_client()
            log = self.daemon.state / "totals.db-wal"
            before = log.stat().st_mtime_ns
            with RawClient(self.daemon.socket) as trigger:
                trigger.send("forget", Role.CONTROL, select={"name": "nobody"})
                deadline = time.monotonic() + self.chance.uniform(0, 0.02)
                while time.monotonic() < deadline and log.stat().st_mtime_ns == before:
                    pass
                time.sleep(self.chance.uniform(0, 0.002))
                self.daemon.process.send_signal(signal.SIGKILL)
            self.outcome.kills_in_folds += 1
        else:
            time.sleep(self.chance.uniform(0, 0.2))
        self.daemon.kill()
        self.outcome.daemon_kills += 1
        self.work()
        if self.clients and self.chance.random() < 0.5:
            self.kill_client()
        self.daemon.start()

    def check(self, snapshot: Snapshot):
        for name, done in self.done.items():
            own = snapshot.select(Selector(name))
            counted = calls_in(own).get("handler", 0)
            may_lose = self.backing == "memfd" or name in self.forked
            self.outcome.short += counted < done
            if counted > done + self.begun[name]:
                self.outcome.faults.append(f"{name}: counted {counted} of {done} calls")
            elif counted < done and not (may_lose and own.losses):
                self.outcome.faults.append(f"{name}: {counted} of {done} calls, {own.losses}")
            elif own.losses and not may_lose:
                self.outcome.faults.append(f"{name}: a loss on a named region: {own.losses}")

    def run(self, kills):
        with self.daemon:
            try:
                while self.outcome.daemon_kills + self.outcome.client_kills < kills:
                    while len(self.clients) < 6:
                        self.add_client()
                    self.work()
                    self.kill_daemon() if self.chance.random() < 0.5 else self.kill_client()
            finally:
                for client in self.clients.values():
                    client.kill()
            self.daemon.wait_for_folds()
            self.check(self.daemon.snapshot())
            if left := [*(self.daemon.state / "regions").iterdir(), *self.daemon.shared_memory()]:
                self.outcome.faults.append(f"left behind: {left}")
        return self.outcome


def run_chaos(driver, directory, backing, kills, seed, threads=False):
    return Chaos(driver, directory, backing, seed, threads).run(kills)


def main():
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else random.randrange(10**6)
    print(f"seed {seed}, user {os.geteuid()}")
    faults = []
    with tempfile.TemporaryDirectory(prefix="shmprof-chaos-", dir="/tmp") as directory:
        build = Builder(Path(directory))
        gcc = Gcc(MAIN_GCC).cc
        programs = [
            ("clang", build.driver(), False),
            ("clang-threads", build.crew(), True),
            ("gcc-threads", build.crew(compiler=gcc), True),
        ]
        for backing, (name, driver, threads) in itertools.product(BACKINGS, programs):
            place = Path(directory, f"{backing}-{name}")
            outcome = run_chaos(driver, place, backing, 200, seed, threads)
            print(backing, name, outcome, flush=True)
            faults += outcome.faults
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
