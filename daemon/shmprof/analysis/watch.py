"""For how long, and on how many hosts, a snapshot's code was watched."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from shmprof.languages.table import counts_code
from shmprof.mapping.build_map import unnumbered
from shmprof.mapping.remarks import Caution, Remarks, some_of
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.system.times import moment


class Program(NamedTuple):
    """The processes of one name. It was watched from `start` on, and last `seen` to be running."""

    name: str
    attached_at: float
    start: float
    seen: float


@dataclass(frozen=True)
class Watch:
    """
    `since` is the time that is asked about, if any. `hosts` counts those that are known to have run
    the code since then, and is 0 if the snapshot does not say. No count is older than `earliest`.
    """

    since: float | None
    programs: list[Program]
    earliest: float
    end: float
    hosts: int

    @classmethod
    def of(cls, snapshot: Snapshot, since: float | None) -> "Watch":
        if since is not None and snapshot.taken_at < since:
            raise ShmprofError(
                f"the counts end at {moment(snapshot.taken_at)}, before {moment(since)}, so they "
                "say nothing of what has run since",
                "Give --since an earlier time, or take a newer snapshot.",
            )
        groups: dict[str, list[Series]] = {}
        for series in filter(counts_code, snapshot.series):
            groups.setdefault(unnumbered(series.source.name), []).append(series)
        programs = [_program(name, own, snapshot) for name, own in sorted(groups.items())]
        seen = (pair for own in snapshot.hosts.values() for pair in own.items())
        hosts = {host for host, time in seen if time >= (since or 0.0)}
        earliest = snapshot.started_at or min((one.attached_at for one in programs), default=0.0)
        return cls(since, programs, earliest, snapshot.taken_at, len(hosts))

    @property
    def start(self) -> float:
        """Of the part of the watch that is asked about."""
        return max(self.since or 0.0, min((one.start for one in self.programs), default=self.end))

    def explain(self, remarks: Remarks) -> None:
        if self.since is not None and (late := [p for p in self.programs if p.start > self.since]):
            remarks.gaps.append(
                f"the counts of {_names(late)} go back only to "
                f"{moment(max(one.start for one in late))}, so a function that ran between "
                f"{moment(self.since)} and then may be listed. Give --since a later time"
            )
        if gone := [one for one in self.programs if one.seen < self.start]:
            remarks.notes.append(
                Caution(
                    f"nothing has been seen of {_names(gone)} since "
                    f"{moment(max(one.seen for one in gone))}. Make sure that it was idle, and did "
                    "not run without being measured or pushed"
                )
            )
        if early := [one for one in self.programs if one.attached_at < max(self.start, one.start)]:
            remarks.notes.append(
                f"processes of {_names(early)} started before this period. Their start-up code, "
                "and functions that have waited in one call since then, may be listed"
            )


def _program(name: str, series: list[Series], snapshot: Snapshot) -> Program:
    start = snapshot.watched_from(series)
    names = {one.source.name for one in series}
    times = [time for own in names for time in snapshot.hosts.get(own, {}).values()]
    times += [one.until or snapshot.taken_at for one in series]
    return Program(name, min(one.since for one in series), start, max(times))


def _names(programs: Iterable[Program]) -> str:
    return some_of(one.name for one in programs)
