"""The view of `shmprof window list`."""

from collections.abc import Iterator, Mapping, Sequence

from shmprof.protocol.windows import Window
from shmprof.report.table import table
from shmprof.system.times import age, span


def window_lines(
    windows: Sequence[Window], ran: Mapping[str, Mapping[str, int]] | None, now: float
) -> Iterator[str]:
    """`ran` has the counts of the functions that were asked for, by window."""
    if not windows:
        yield (
            "It ran in no window."
            if ran
            else "There is no window. `shmprof window start` opens one."
        )
        return
    rows: list[list[str | int]] = [
        [
            window.name,
            "open" if window.stopped_at is None else "stopped",
            age(now - window.started_at),
            span((window.stopped_at or now) - window.started_at),
            str(window.selector) or "all",
            sum(ran[window.name].values()) if ran else window.size,
        ]
        for window in windows
    ]
    yield from table(
        ["NAME", "STATE", "STARTED", "LENGTH", "OF", "COUNT" if ran else "BYTES"], rows
    )
