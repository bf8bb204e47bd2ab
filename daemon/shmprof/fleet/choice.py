"""Selects deltas in a store by source, host and time."""

from dataclasses import dataclass, field
from functools import cached_property

from shmprof.fleet.keys import Stamp, day_of, token
from shmprof.protocol.source import Selector


@dataclass(frozen=True)
class Choice:
    """
    A delta is selected as a whole by the time of its cut. Times are in milliseconds, and `until` is
    exclusive, so adjacent ranges share no delta.
    """

    selector: Selector = field(default_factory=Selector)
    hosts: frozenset[str] = frozenset()
    since: int | None = None
    until: int | None = None

    @cached_property
    def _tokens(self) -> frozenset[str]:
        return frozenset(map(token, self.hosts))

    def has_day(self, day: str) -> bool:
        is_early = self.since is not None and day < day_of(self.since)
        return not is_early and (self.until is None or day <= day_of(self.until))

    def has(self, stamp: Stamp) -> bool:
        return (
            (not self.hosts or stamp.host in self._tokens)
            and (self.since is None or self.since <= stamp.at)
            and (self.until is None or stamp.at < self.until)
        )
