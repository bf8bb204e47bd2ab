"""
Where a reading command gets its snapshot: from files, from a daemon, or from the last `run`.

Importing this does not import numpy, so that a daemon can be asked first and work meanwhile.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from shmprof.cli.main import say
from shmprof.control import Collector
from shmprof.protocol.errors import NoDaemonError, ShmprofError
from shmprof.protocol.source import Selector
from shmprof.transport.address import named_socket

if TYPE_CHECKING:
    from shmprof.profile.snapshot import Snapshot

DEFAULT_SNAPSHOT = "shmprof.snapshot"


def read_snapshot(socket: str | None, selector: Selector, files: Sequence[str]) -> Snapshot:
    if files and socket:
        raise click.UsageError("Give --socket or files, not both.")
    if not files:
        try:
            with Collector.connect(socket) as collector:
                labels = dict(selector.labels)
                return collector.snapshot(selector.name, labels, selector.pid, selector.build)
        except NoDaemonError:
            if named_socket(socket) or selector.pid or not os.path.exists(DEFAULT_SNAPSHOT):
                raise
        say("note", f"no daemon is running, so this reads ./{DEFAULT_SNAPSHOT}")
        files = [DEFAULT_SNAPSHOT]
    if selector.pid:
        raise click.UsageError("--pid selects a running process, and a file has none.")
    from shmprof.profile.snapshot import merge

    snapshots = _load_each(files, selector)
    return next(snapshots) if len(files) == 1 else merge(snapshots)


def _load_each(files: Sequence[str], selector: Selector) -> Iterator[Snapshot]:
    from shmprof.profile.snapshot_file import load

    first_with: dict[int, str] = {}
    for path in files:
        snapshot = load(path).select(selector)
        epochs = {series.epoch for series in snapshot.series}
        if others := {first_with[epoch] for epoch in epochs & first_with.keys()}:
            say(
                "warning",
                f"{min(others)} and {path} are two readings of the same processes, so what they "
                "have in common counts twice. Keep only the later one.",
            )
        first_with = dict.fromkeys(epochs, path) | first_with
        yield snapshot


def require_counts(snapshot: Snapshot, selector: Selector) -> None:
    if snapshot.series:
        return
    for loss in snapshot.losses:
        say("warning", loss)
    if str(selector):
        raise ShmprofError(f"nothing matches {selector}", "`shmprof show` lists what there is.")
    raise ShmprofError(
        "there are no counts: nothing has attached",
        "Build with `shmprof cc` or `shmprof cargo`, and start the program with `shmprof run`. "
        "With SHMPROF_LOG=stderr it says why it does not attach.",
    )
