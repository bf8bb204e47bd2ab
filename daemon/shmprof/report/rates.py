"""What `shmprof top` measures: calls a second, between two snapshots."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from shmprof.formats.functions import list_functions
from shmprof.mapping.demangling import display_name
from shmprof.profile.difference import subtract
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.losses import Loss
from shmprof.protocol.processes import Process


class Rate(NamedTuple):
    """`measure` is `calls`, or `peak` where the compiler counts no calls."""

    per_second: float
    measure: str
    name: str
    function: str


@dataclass(frozen=True)
class Rates:
    """`uncounted` are the names of processes that record only whether a function has run."""

    seconds: float
    processes: list[Process]
    functions: list[Rate]
    uncounted: list[str]
    losses: Sequence[Loss]

    @classmethod
    def between(
        cls, earlier: Snapshot, later: Snapshot, processes: list[Process], binaries: Sequence[str]
    ) -> "Rates":
        seconds = max(later.taken_at - earlier.taken_at, 1e-9)
        change = subtract(later, replace(earlier, taken_at=later.taken_at - seconds))
        running = {process.source for process in processes}
        active = [one for one in change.series if one.source in running or one.has_counted]
        listed = list_functions(replace(change, series=tuple(active)), binaries)
        counts: Counter[tuple[str, str, str]] = Counter()
        uncounted = set()
        for series, functions in zip(active, listed, strict=True):
            if functions.measure == "ran" and functions.names:
                uncounted.add(series.source.name)
            if functions.measure not in ("calls", "peak"):
                continue
            for name, count in zip(functions.names, functions.counts, strict=True):
                if not count:
                    break
                counts[functions.measure, series.source.name, display_name(name)] += count
        rates = [Rate(count / seconds, *key) for key, count in counts.most_common()]
        return cls(seconds, processes, rates, sorted(uncounted), later.losses)

    def to_fields(self, most: int | None) -> dict[str, Any]:
        return {
            "seconds": self.seconds,
            "processes": [process.to_fields() for process in self.processes],
            "functions": [rate._asdict() for rate in self.functions[:most]],
            "uncounted": self.uncounted,
            "losses": [loss.to_fields() for loss in self.losses],
        }
