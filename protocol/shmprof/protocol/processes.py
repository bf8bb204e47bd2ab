"""The answer to `ps`."""

from dataclasses import dataclass

from shmprof.protocol.losses import Loss
from shmprof.protocol.record import Record
from shmprof.protocol.source import Source


@dataclass(frozen=True)
class Process(Record):
    """
    A region that is still being written. `pid` is in the daemon's namespace, or 0. In a message,
    `source` is the three fields `owner` (a uid), `name` and `labels`, as it is in a loss.
    """

    source: Source
    pid: int
    backing: str
    attached_at: float
    modules: int
    counters: int


@dataclass(frozen=True)
class Listing(Record):
    processes: list[Process]
    losses: list[Loss]
