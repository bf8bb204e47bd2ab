"""
Kill clients and the daemon at random, and hold the totals against the clients' own tallies.

    make chaos [SEED=N]
"""

import collections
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
from tests.support.commands import PROGRAMS, shmprof
from tests.support.compilers import CLANG
from tests.support.processes import Daemon, Driver, calls_in


@dataclass
class Outcome:
    daemon_kills: int = 0
    kills_in_folds: int = 0
    client_kills: int = 0
    clients: int = 0
    short: int = 0
    faults: list = field(default_factory=list)


class Chaos:
    """Each client has a name of its own, so that no error in one can hide an error in another."""

    def __init__(self, driver, directory, backing, seed):
        self.driver, self.backing = driver, backing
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

    def work(self):
        for name, client in self.clients.items():
            calls = self.chance.randint(1, 1000)
            # A child's region is a memfd on every backing, so only every third client forks.
            if int(name.split("-")[1]) % 3 == 0 and self.chance.random() < 0.4:
                client.do(f"children 2 work {calls}")
                self.forked.add(name)
                calls *= 2
            else:
                client.do(f"work {calls}")
            self.done[name] += calls

    def kill_client(self):
        name = self.chance.choice(sorted(self.clients))
        client = self.clients.pop(name)
        if self.chance.random() < 0.25:
            self.begun[name] = 1_000_000
            client.tell("work", self.begun[name])
        client.kill()
        self.outcome.client_kills += 1

    def kill_daemon(self):
        """Half of the time in a fold, which a request to forget nothing starts at once."""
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


def run_chaos(driver, directory, backing, kills, seed):
    return Chaos(driver, directory, backing, seed).run(kills)


def main():
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else random.randrange(10**6)
    print(f"seed {seed}, user {os.geteuid()}")
    faults = []
    with tempfile.TemporaryDirectory(prefix="shmprof-chaos-", dir="/tmp") as directory:
        driver = Path(directory, "driver")
        shmprof("cc", "--coverage", CLANG, PROGRAMS / "driver.c", "-o", driver)
        for backing in ("file", "shm", "memfd"):
            outcome = run_chaos(driver, Path(directory, backing), backing, 200, seed)
            print(backing, outcome, flush=True)
            faults += outcome.faults
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
