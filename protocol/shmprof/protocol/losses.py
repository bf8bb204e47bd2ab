"""The reasons why counts can be missing or inexact."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from shmprof.protocol.record import Record
from shmprof.protocol.source import Source

MAX_PIDS = 8


class LossKind(StrEnum):
    UNFINISHED = "unfinished"
    REFUSED = "refused"
    DROPPED = "dropped"
    DAMAGED = "damaged"
    UNRECOVERED = "unrecovered"
    UNDELIVERED = "undelivered"
    EVICTED = "evicted"
    COPIED = "copied"
    MERGED = "merged"
    DIVERTED = "diverted"
    BRANCHED = "branched"
    SHARED = "shared"
    CROWDED = "crowded"
    REPEATED = "repeated"
    UNWRITTEN = "unwritten"
    FORGOTTEN = "forgotten"
    MARKED = "marked"
    UNREAD = "unread"
    UNLISTED = "unlisted"
    UNMEASURED = "unmeasured"


_MEANINGS: dict[str, str] = {
    LossKind.UNFINISHED: "an attach did not finish, so that process's counts may be missing",
    LossKind.REFUSED: "the daemon refused a process, and its counts are missing",
    LossKind.DROPPED: "a library, a Python file or child, or a named counter could not attach, "
    "or was unloaded before the attach, and its counts are missing",
    LossKind.DAMAGED: "a region could not be read, and its counts since the last checkpoint "
    "are missing",
    LossKind.UNRECOVERED: "a region did not survive a restart, and its counts since the last "
    "checkpoint may be missing",
    LossKind.UNDELIVERED: "a forked child's region never reached the daemon, "
    "and its counts are missing",
    LossKind.EVICTED: "counts were deleted to keep the state directory within its size",
    LossKind.COPIED: "vmsplice was not available, so increments that other threads made "
    "during the attach may be missing",
    LossKind.MERGED: "the stock runtime added an earlier profile file to the counters (%m), "
    "so they may be too high",
    LossKind.DIVERTED: "the program switched to continuous mode (%c), or on Python 3.11 to "
    "another trace function, and its later counts may be missing",
    LossKind.REPEATED: "two readings of the same processes were added up, "
    "so what they have in common counts twice",
    LossKind.UNWRITTEN: "a stock profile is empty, because its process has not exited cleanly",
    LossKind.FORGOTTEN: "counts were forgotten during this period, so only what the series held "
    "at the end of the period is included",
    LossKind.UNREAD: "an object of the store could not be read, and its counts are missing",
    LossKind.UNLISTED: "a series' functions could not be listed, so it is in no Parquet table",
    LossKind.UNMEASURED: "a process has attached, but no Python file has been measured in it",
    LossKind.MARKED: "a running process was forgotten, and code that it had marked as run before "
    "cannot show as run again",
    LossKind.BRANCHED: "a process forked before it attached, and several of its descendants "
    "attached later, so work from before the fork may be counted more or less than once",
    LossKind.SHARED: "a forked child counted in its parent's counters, "
    "so increments that raced may be missing",
    LossKind.CROWDED: "some threads of a program that was built with --threads had no lane of "
    "their own, so increments that raced may be missing",
}


@dataclass(frozen=True)
class Loss(Record):
    """Records `times` losses of one kind, the last at `time`. A later release may add kinds."""

    source: Source
    kind: str
    time: float
    times: int = 1
    pids: tuple[int, ...] = ()
    detail: str = ""

    def __str__(self) -> str:
        notes = [f"{self.times} times"] if self.times > 1 else []
        notes += [f"pid {', '.join(map(str, self.pids))}"] if self.pids else []
        notes += [self.detail] if self.detail else []
        meaning = _MEANINGS.get(self.kind, self.kind)
        return f"{self.source}: {meaning}" + (f" ({'; '.join(notes)})" if notes else "")


def combine_losses(losses: Iterable[Loss]) -> list[Loss]:
    """Merge losses that have the same source and kind, keeping the latest detail and pids."""
    combined: dict[tuple[Source, str], Loss] = {}
    for loss in sorted(losses, key=lambda loss: loss.time):
        earlier = combined.get((loss.source, loss.kind))
        combined[loss.source, loss.kind] = (
            loss
            if earlier is None
            else replace(
                loss,
                times=min(earlier.times + loss.times, 2**63),
                pids=tuple(dict.fromkeys(earlier.pids + loss.pids))[-MAX_PIDS:],
            )
        )
    return list(combined.values())
