"""What ran in builds that have no map, so that a function's name alone has to do."""

import re
from collections import defaultdict
from collections.abc import Iterable

from shmprof.mapping.coverage import Function
from shmprof.mapping.demangling import demangle, split_file
from shmprof.mapping.identity import plain_name
from shmprof.mapping.last_runs import Timer
from shmprof.mapping.listing import UNNAMED
from shmprof.mapping.remarks import title_of
from shmprof.profile.series import Series
from shmprof.protocol.errors import ShmprofError


class Namesakes:
    """`unreadable` has the programs of which some function that ran cannot be named."""

    def __init__(self, unmapped: Iterable[Series], timer: Timer) -> None:
        # For each plain name, as much of the end of its file's path as is known, and its last run.
        self._runs: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
        self.unreadable: set[str] = set()
        for series in sorted(unmapped, key=lambda one: -one.since):
            try:
                ran = timer.by_name(series)
            except ShmprofError:
                self.unreadable.add(title_of(series))
                continue
            for symbol, time in ran:
                if demangle(symbol).startswith(UNNAMED):
                    self.unreadable.add(title_of(series))
                file = re.sub(r"^(\.*/)+|.*\.gcda$", "", split_file(symbol)[0])
                self._runs[plain_name(symbol)].append((file and f"/{file}", time))

    @property
    def have_run(self) -> bool:
        return bool(self._runs)

    def runs_of(self, path: str, function: Function) -> list[Function]:
        """The function as it ran in each of those builds, if any that it could be has."""
        runs = self._runs.get(plain_name(function.symbol), ()) if self._runs else ()
        times = (time for end, time in runs if path.endswith(end))
        return [function._replace(has_run=True, last_run=time) for time in times]
