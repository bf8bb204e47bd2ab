"""Which windows a function ran in."""

import functools
from collections import Counter
from collections.abc import Sequence

from shmprof.control import Collector
from shmprof.formats.demangling import display_name, matches
from shmprof.formats.functions import list_functions
from shmprof.formats.remarks import first_run_notes
from shmprof.profile.progress import tracked
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.windows import Window


def counts_by_window(
    collector: Collector,
    windows: Sequence[Window],
    globs: Sequence[str],
    binaries: Sequence[str] = (),
) -> tuple[dict[str, Counter[str]], list[str]]:
    """For each window, the matching functions that ran. Also what qualifies the answer."""
    is_wanted = functools.cache(lambda name: matches(name, globs))
    counts: dict[str, Counter[str]] = {}
    notes: list[str] = []
    is_known = not windows
    for window in tracked(windows, "Searching windows"):
        snapshot, counts[window.name] = collector.snapshot(window=window.name), Counter()
        notes += [*map(str, snapshot.losses), *first_run_notes(snapshot)]
        for functions in list_functions(snapshot, binaries):
            for name, count in zip(functions.names, functions.counts, strict=True):
                if is_wanted(name):
                    is_known = True
                    counts[window.name] += Counter({display_name(name): count})
    if not is_known:
        raise ShmprofError(
            f"no window has a function that matches {' or '.join(globs)}",
            "`shmprof show --function '*'` lists the names.",
        )
    return counts, list(dict.fromkeys(notes))
