"""Selects deltas in a store by source, host and time."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

from shmprof.fleet.keys import DAY, Stamp, day_of, month_of, start_of, token
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Selector


@dataclass(frozen=True)
class Choice:
    """
    A delta is selected as a whole by the time of its cut. Times are in milliseconds, and `until` is
    exclusive, so adjacent ranges share no delta. `ages` names those of the two that the user gave
    as an age, and so not as an exact moment.
    """

    selector: Selector = field(default_factory=Selector)
    hosts: frozenset[str] = frozenset()
    since: int | None = None
    until: int | None = None
    ages: frozenset[str] = frozenset()

    @cached_property
    def _tokens(self) -> frozenset[str]:
        return frozenset(map(token, self.hosts))

    @property
    def ends(self) -> dict[str, int]:
        both = {"since": self.since, "until": self.until}
        return {end: at for end, at in both.items() if at is not None}

    def has_month(self, month: str) -> bool:
        is_early = self.since is not None and month < month_of(day_of(self.since))
        return not is_early and (self.until is None or month <= month_of(day_of(self.until)))

    def has_day(self, day: str) -> bool:
        is_early = self.since is not None and day < day_of(self.since)
        return not is_early and (self.until is None or day <= day_of(self.until))

    def has_host(self, host_token: str) -> bool:
        return not self.hosts or host_token in self._tokens

    def has_time(self, at: int) -> bool:
        return (self.since is None or self.since <= at) and (self.until is None or at < self.until)

    def has(self, stamp: Stamp) -> bool:
        return self.has_host(stamp.host) and self.has_time(stamp.at)

    def around(self, packed: Collection[tuple[str, int, int]]) -> "Choice":
        """
        A choice that divides no compacted day. `packed` has such days, each with a first and a last
        cut. An age moves back to midnight, and a moment is refused. queries.py repeats this rule.
        """
        ends = self.ends
        for end, at in self.ends.items():
            cuts = [cut for day, *both in packed if day == day_of(at) for cut in both]
            if cuts and min(cuts) < at <= max(cuts):
                if end not in self.ages:
                    raise undivided(end, at)
                ends[end] = start_of(day_of(at))
        return replace(self, since=ends.get("since"), until=ends.get("until"))


def undivided(end: str, at: int) -> ShmprofError:
    return ShmprofError(
        f"--{end} falls within {day_of(at)}, which is compacted and can be selected only whole",
        f"Give --{end} {day_of(at)} or --{end} {day_of(at + DAY)}.",
    )
