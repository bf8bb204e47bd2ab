"""
Hosts push to a real S3 server while agents, daemons, programs and the server are killed at random.

    python -m tests.soak.fleet [SEED [ROUNDS]]
"""

import contextlib
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from shmprof.control import Collector
from shmprof.profile.snapshot_file import load
from tests.support.commands import PROGRAMS, SHMPROF, shmprof
from tests.support.compilers import CLANG, Builder
from tests.support.fleet import clickhouse_rows
from tests.support.network import Network
from tests.support.processes import Daemon, Driver, calls_in, sites_in, wait_until
from tests.support.s3 import BUCKET, KEYS, S3
from tests.support.stock import export_profdata, optimised, promotions, stock_calls

HOSTS = 20
STORE = f"s3://{BUCKET}/fleet"
CREW_FLAGS = ["-DCREW", "-w"]


class Host:
    def __init__(self, name, directory, program, threads, network, stack):
        self.name, self._program, self._threads, self._network = name, program, threads, network
        self.daemon = stack.enter_context(Daemon(directory / name, backing="file"))
        self.tally, self.log = Counter(), directory / name / "agent.log"
        self.start_program()
        stack.callback(self.kill_program)
        self.start_agent()

    def start_program(self):
        self.program = Driver(self._program, env=self.daemon.env).do("work 0")

    def kill_program(self):
        self.program.kill()

    def start_agent(self):
        command = [SHMPROF, "push", "--to", STORE, "--host", self.name, "--every", 0.5]
        with open(self.log, "w") as log:
            env = self.daemon.env | KEYS
            self.agent = self._network.start(*command, "--patience", 120, env=env, stderr=log)

    def is_agent_up(self):
        if self.agent.poll() is not None:  # a store that is starting can seem to refuse
            self.start_agent()
        return bool(re.search("pushed|nothing is new", self.log.read_text()))

    def work(self, dice):
        plain, hot, cold = dice.randrange(1000), dice.randrange(9000), dice.randrange(100)
        self.program.do(f"work {plain}", f"hot {hot}", f"cold {cold}")
        self.tally.update(handler=plain + hot, setup=cold, dispatch=hot + cold)
        if self._threads:
            self.program.do(f"dispatching 4 {cold}")
            self.tally.update(handler=8 * cold, setup=4 * cold, dispatch=12 * cold)

    def pending(self):
        with Collector.connect(self.daemon.socket) as collector:
            return sum(cursor.pending for cursor in collector.status().cursors)

    def catch_uploading(self, dice):
        """Returns once the agent has cut a delta and not yet delivered it."""

        def is_uploading():
            self.work(dice)
            return self.is_agent_up() and self.pending()

        wait_until(is_uploading)


def soak(directory, program, s3, seed, rounds, threads=False):
    """Returns how often each thing was killed."""
    dice, kills = random.Random(seed), Counter()
    with contextlib.ExitStack() as stack:
        names = (f"host-{number}" for number in range(HOSTS))
        hosts = [Host(name, directory, program, threads, s3.network, stack) for name in names]
        for host in hosts:
            wait_until(host.is_agent_up)
        for _ in range(rounds):
            victims = ["store"] + 6 * ["agent"] + 2 * ["daemon"] + 2 * ["program"]
            for victim in dice.sample(victims, len(victims)):
                for host in hosts:
                    host.work(dice)
                host = dice.choice(hosts)
                host.catch_uploading(dice)
                _kill_and_restart(victim, host, s3)
                kills[victim] += 1
        for host in hosts:
            wait_until(host.is_agent_up)
            host.work(dice)
            host.agent.terminate()
        for host in hosts:
            assert host.agent.wait() == 0, host.log.read_text()
    _check(directory, s3.network, hosts, CREW_FLAGS * threads)
    return kills


def _kill_and_restart(victim, host, s3):
    if victim == "store":
        s3.kill()
        s3.start()
        s3.wait_until_readable()
    elif victim == "agent":
        host.agent.kill()
        host.start_agent()
    elif victim == "daemon":
        host.daemon.kill()
        host.daemon.start()
    else:
        host.kill_program()
        host.start_program()


def _check(directory, network, hosts, flags):
    tally, file = sum((host.tally for host in hosts), Counter()), directory / "fleet.snapshot"
    for options, expected in [(["--host", hosts[7].name], hosts[7].tally), ([], tally)]:
        network.shmprof("pull", "--from", STORE, *options, "-o", file, env=KEYS)
        calls = calls_in(load(file))
        assert {name: calls[name] for name in tally} == expected
    (site,) = sites_in(load(file), "dispatch")
    hot = tally["dispatch"] - tally["setup"]
    assert site.values == [("handler", hot), ("setup", tally["setup"])]

    profile = export_profdata(directory / "fleet.profdata", "--strict", file)
    assert stock_calls(profile)["handler"] == tally["handler"]
    source = [PROGRAMS / "driver.c", *flags, *shmprof("flags", "cflags").stdout.split()]
    assert f'"function_entry_count", i64 {tally["handler"]}}}' in optimised(CLANG, profile, *source)
    promoted = [found[1:] for found in promotions(CLANG, profile, "-O2", *source)]
    assert ("handler", f"{hot} out of {tally['dispatch']}") in promoted

    query = network.shmprof("sql", "hottest", "--engine", "clickhouse", "--from", STORE, env=KEYS)
    rows = clickhouse_rows(network, query.stdout, KEYS)
    assert {row[0]: row[3] for row in rows} == {name: n for name, n in calls.items() if n}


def main(seed=0, rounds=10):
    with tempfile.TemporaryDirectory(prefix="shmprof-", dir="/tmp") as name, Network() as network:
        directory = Path(name)
        program = Builder(directory).driver("-O2", *CREW_FLAGS, mode="--pgo", threads=True)
        kills = soak(directory, program, S3(network, directory / "s3"), seed, rounds, threads=True)
    print(f"{HOSTS} hosts: the store has each count once, after these kills: {dict(kills)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
