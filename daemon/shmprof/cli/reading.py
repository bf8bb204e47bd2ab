"""
Where a reading command gets its snapshot: from files, from a daemon, or from the last `run`.

Importing this does not import numpy, so that a daemon can be asked first and work meanwhile.
"""

from __future__ import annotations

import contextlib
import importlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import click

from shmprof.cli.main import say
from shmprof.control import Collector
from shmprof.protocol.errors import NoDaemonError, ShmprofError
from shmprof.protocol.losses import Loss, LossKind
from shmprof.protocol.source import Selector
from shmprof.protocol.windows import Window
from shmprof.system.progress import tracked
from shmprof.transport.address import named_socket

if TYPE_CHECKING:
    from shmprof.profile.snapshot import Snapshot

DEFAULT_SNAPSHOT = "shmprof.snapshot"


def read_snapshot(
    socket: str | None,
    selector: Selector,
    files: Sequence[str],
    *preload: str,
    last_runs: bool = False,
    windows: bool = False,
) -> Snapshot:
    """`preload` names modules to import while a daemon works."""
    if files and socket:
        raise click.UsageError("Give --socket or files, not both.")
    if not files:
        try:
            with Collector.connect(socket) as collector:
                labels = dict(selector.labels)
                snapshot = collector.snapshot(
                    selector.name,
                    labels,
                    selector.pid,
                    selector.build,
                    selector.window,
                    last_runs=last_runs,
                    windows=windows,
                    meanwhile=lambda: list(map(importlib.import_module, preload)),
                )
            _note_hidden_file(socket, collector)
            return snapshot
        except NoDaemonError:
            if named_socket(socket) or selector.pid or not os.path.exists(DEFAULT_SNAPSHOT):
                raise
        say("note", f"no daemon is running, so this reads ./{DEFAULT_SNAPSHOT}")
        files = [DEFAULT_SNAPSHOT]
    if selector.pid:
        raise click.UsageError("--pid selects a running process, and a file has none.")
    from shmprof.formats.files import expand
    from shmprof.profile.snapshot import merge

    files = list(expand(files))
    snapshots = _load_each(files, selector)
    if selector.window:
        return _window_in(snapshots, selector.window, files)
    return next(snapshots) if len(files) == 1 else merge(snapshots)


def _note_hidden_file(socket: str | None, collector: Collector) -> None:
    if not named_socket(socket) and os.path.exists(DEFAULT_SNAPSHOT):
        say(
            "note",
            f"this reads the daemon at {collector.path}. For what `shmprof run` saved, "
            f"name ./{DEFAULT_SNAPSHOT}",
        )


@contextlib.contextmanager
def open_windows(
    socket: str | None, files: Sequence[str]
) -> Iterator[tuple[list[Window], dict[str, Callable[[], Snapshot]]]]:
    """The windows, and for each name a function that reads what ran in it."""
    if not files:
        try:
            collector = Collector.connect(socket)
        except NoDaemonError:
            if named_socket(socket) or not os.path.exists(DEFAULT_SNAPSHOT):
                raise
        else:
            with collector:
                _note_hidden_file(socket, collector)
                windows, read = collector.windows(), collector.snapshot
                yield windows, {one.name: partial(read, window=one.name) for one in windows}
            return
    snapshot = read_snapshot(socket, Selector(), files)
    from shmprof.profile.snapshot import merge

    by_name = defaultdict(list)
    for saved in (one for one in snapshot.windows if one.window.serves is None):
        by_name[saved.window.name].append(saved)

    def read_saved(name: str) -> Snapshot:
        parts = list(map(snapshot.of_window, by_name[name]))
        return parts[0] if len(parts) == 1 else merge(parts)

    windows = sorted((own[-1].window for own in by_name.values()), key=lambda one: one.started_at)
    yield windows, {name: partial(read_saved, name) for name in by_name}


def _window_in(snapshots: Iterator[Snapshot], name: str, files: Sequence[str]) -> Snapshot:
    """Windows of one name in several files add up."""
    from shmprof.profile.snapshot import merge

    found = {
        saved.window.started_at: snapshot.of_window(saved)
        for snapshot in snapshots
        for saved in snapshot.windows
        if saved.window.name == name
    }
    if not found:
        raise ShmprofError(
            f"there is no window {name} in {files[0] if len(files) == 1 else 'these files'}",
            "`shmprof window list FILE` shows those that `shmprof snapshot --windows` has saved.",
        )
    return merge(found.values())


def _load_each(files: Sequence[str], selector: Selector) -> Iterator[Snapshot]:
    from shmprof.formats.files import load

    first_with: dict[int, str] = {}
    for path in tracked(files, "Reading files"):
        snapshot = load(path).select(selector)
        repeats = [
            Loss(
                one.source,
                LossKind.REPEATED,
                one.since,
                detail=f"{first_with[one.epoch]} and {path}",
            )
            for one in snapshot.series
            if one.epoch in first_with and one.has_counted
        ]
        for one in snapshot.series:
            first_with.setdefault(one.epoch, path)
        yield replace(snapshot, losses=(*snapshot.losses, *repeats))


def require_counts(snapshot: Snapshot, selector: Selector) -> None:
    if snapshot.series:
        return
    for loss in snapshot.losses:
        say("warning", loss)
    if selector.window and selector == Selector(window=selector.window):
        raise ShmprofError(
            f"no attached process ran in the window {selector.window}",
            "`shmprof doctor` may say why.",
        )
    if str(selector):
        raise ShmprofError(f"nothing matches {selector}", "`shmprof show` lists what there is.")
    raise ShmprofError(
        "there are no counts: nothing has attached",
        "Build with `shmprof cc`, `cargo` or `go` and start the program with `shmprof run`, or "
        "start Python with `shmprof run --python`. "
        "With SHMPROF_LOG=stderr it says why it does not attach.",
    )


def save_and_warn(snapshot: Snapshot, output: str) -> None:
    from shmprof.mapping.remarks import race_cautions
    from shmprof.profile.snapshot_file import save

    save(snapshot, output)
    for problem in (*snapshot.losses, *race_cautions(snapshot)):
        say("warning", problem)
