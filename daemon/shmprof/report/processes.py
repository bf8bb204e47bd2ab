"""The view of `shmprof ps`."""

import pwd
from collections.abc import Iterable, Iterator

from shmprof.protocol.losses import Loss
from shmprof.protocol.processes import Listing
from shmprof.protocol.source import format_labels
from shmprof.protocol.text import printable
from shmprof.report.table import table
from shmprof.system.times import age

_HEADINGS = ("PID", "USER", "NAME", "LABELS", "BACKING", "MODULES", "COUNTERS", "ATTACHED")


def process_lines(listing: Listing, now: float) -> Iterator[str]:
    users = {uid: user_name(uid) for uid in {process.source.owner for process in listing.processes}}
    rows: list[list[str | int]] = [
        [
            process.pid,
            users[process.source.owner],
            process.source.name,
            format_labels(process.source.labels) or "-",
            process.backing,
            process.modules,
            process.counters,
            age(now - process.attached_at),
        ]
        for process in listing.processes
    ]
    if rows:
        yield from table(_HEADINGS, rows)
    else:
        yield "No attached process is running. `shmprof show` has the counts of those that ended."
    yield from loss_lines(listing.losses)


def loss_lines(losses: Iterable[Loss]) -> Iterator[str]:
    return (f"loss: {printable(str(loss))}" for loss in losses)


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except (KeyError, OverflowError):
        return str(uid)
