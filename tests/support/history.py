"""A store's past: real deltas, pushed again as those of other hosts and days, with a tally."""

import random
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from shmprof.control import Collector, Delta
from shmprof.fleet import keys, tables
from shmprof.fleet.catalogues import count_functions
from shmprof.fleet.deltas import encode_delta, stamp_of
from shmprof.fleet.push import encode_objects
from shmprof.protocol.losses import Loss
from tests.support.commands import run
from tests.support.processes import Daemon

HOUR, DAY = 3600, 86400


def midnight(day):
    return keys.start_of(day) // 1000


class Run(NamedTuple):
    """One run of the driver, in which `handler` was called that often."""

    name: str
    release: str
    calls: int


class Tallied(NamedTuple):
    host: str
    at: float
    run: Run


def real_delta(daemon, program, *runs):
    """The delta that a daemon cuts after these runs. It forgets them afterwards."""
    for one in runs:
        env = {"SHMPROF_NAME": one.name, "SHMPROF_LABELS": f"release={one.release}"}
        run(program, f"work {one.calls}" + ",setup" * (one.calls % 2), env=daemon.env | env)
    with Collector.connect(daemon.socket) as collector:
        collector.cut("history", "history", "host")
        delta = collector.pending("history")
        collector.drop_cursor("history")
        collector.forget()
    return Recorded(runs, delta, count_functions(delta.snapshot, ()).counted)


def record(directory, program):
    """Deltas of two names, each in two releases."""
    with Daemon(directory) as daemon:
        runs = [[Run("web", f"{n % 2}", 10**n), Run("job", f"{n // 2}", 3 + n)] for n in range(4)]
        return [real_delta(daemon, program, *both) for both in runs]


class Recorded(NamedTuple):
    runs: tuple
    delta: Delta
    counted: list


class History:
    def __init__(self, recorded, store="store"):
        self._recorded, self._store = recorded, Path(store)
        self._dice, self._cuts, self._attached = random.Random(0), {}, {}
        self.tally, self.losses = [], 0
        self.put(keys.IDENTITY, b'{"version": 1, "id": "%s"}' % (b"5" * 32))
        for one in recorded:
            for key, shared in encode_objects(one.delta)[0].items():
                self.put(key, shared.encode())

    def put(self, key, data):
        (path := self._store / key).parent.mkdir(parents=True, exist_ok=True)
        (staged := path.with_name(f"{path.name}#1")).write_bytes(data)
        staged.rename(path)

    def cut(self, host, at, has_loss=False):
        """The objects of the host's next delta by their keys, which the tally now counts."""
        runs, real, counted = self._dice.choice(self._recorded)
        since = self._attached.setdefault(host, at - 60.0)
        series = [replace(one, since=since, until=float(at)) for one in real.snapshot.series]
        counted = [replace(one, series=replace(one.series, since=since)) for one in counted]
        losses = [Loss(series[0].source, "refused", float(at), detail=f"at {at}")] * has_loss
        times = {"taken_at": float(at), "started_at": self._cuts.get(host)}
        snapshot = replace(real.snapshot, series=tuple(series), losses=tuple(losses), **times)
        delta = Delta(self._dice.randbytes(16).hex(), host, snapshot)
        self._cuts[host] = float(at)
        self.tally += [Tallied(host, at, one) for one in runs]
        self.losses += has_loss
        own = dict(encode_delta(delta))
        own[stamp_of(delta).table("counts")] = tables.encode_counts(delta, counted)
        if losses:
            own[stamp_of(delta).table("losses")] = tables.encode_losses(delta, losses)
        return own

    def upload(self, own):
        for key, data in own.items():
            self.put(key, data)
        return own

    def push(self, *arguments, **options):
        return self.upload(self.cut(*arguments, **options))

    def calls(self, name=None, release=None, hosts=(), since=0, until=float("inf")):
        return sum(
            run.calls
            for host, at, run in self.tally
            if name in (None, run.name) and release in (None, run.release)
            if (not hosts or host in hosts) and since <= at < until
        )
