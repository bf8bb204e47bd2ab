"""Opens and stops the windows of one process that runs tests."""

import contextlib
import hashlib
import os
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from shmprof.control import Collector
from shmprof.launch.python import PythonOptions
from shmprof.mapping.work_tree import describe_work_tree
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.fields import pack
from shmprof.protocol.source import format_labels, parse_labels
from shmprof.protocol.windows import (
    MAX_NAME,
    PRIVATE,
    Command,
    Doubt,
    Window,
    split_tags,
    with_tags,
)
from shmprof.pytest_plugin.batch import Batch
from shmprof.pytest_plugin.children import watch_children
from shmprof.pytest_plugin.settings import Settings
from shmprof.system.texts import git_top

if TYPE_CHECKING:
    from shmprof.client.changes import Changes

T = TypeVar("T")
Gains = dict[bytes, bytes]
_LABELS = "SHMPROF_LABELS"


_now = time.time  # a test may replace that


class _Standing(NamedTuple):
    """
    A window that stays open from test to test, for as long as no other process counts. The tests'
    windows then need nothing from the daemon. `company` is what the process knew at its start.
    """

    window: Window
    company: object


class Recorder:
    """
    Owns the connection, the stack of open windows and the tallies, on pytest's main thread. A
    failure of the daemon fails no test. It is recorded, and fails the run at its end.
    """

    def __init__(self, settings: Settings, socket: str | None) -> None:
        self._settings, self._socket = settings, socket
        self._collector: Collector | None = None
        self._run = PRIVATE + secrets.token_hex(6)
        self._labels = parse_labels(os.environ.get(_LABELS, "").split(","))
        self._tags = [*split_tags(self._labels)[1], self._run]
        self._open: list[Gains] = []
        self._imported: Gains = {}
        self._changes: Changes | None = None
        self._standing: _Standing | None = None
        self._was_alone = False
        self._batch = Batch(socket)
        self._set_ups, self._pid = 0, os.getpid()
        self._top = git_top(settings.directory)
        self._work_tree = describe_work_tree(settings.directory)
        self._has_unmeasured_child = False
        self.has_finished = False  # the present test has passed or was skipped
        self.kept = self.with_counts = 0
        self.failures: list[str] = []
        self.notes: list[str] = []

    def close(self) -> None:
        if collector := self._collector:
            self._collector = None
            collector.close()

    def ask(self, request: Callable[[Collector], T]) -> T:
        """The daemon may have restarted since the last request, so an old connection gets two."""
        if self._collector:
            try:
                return request(self._collector)
            except ShmprofError:
                self.close()
        self._collector = Collector.connect(self._socket)
        return request(self._collector)

    def measure_this_process(self) -> None:
        """And the Pythons that it starts. One that is measured already keeps its settings."""
        from shmprof import client  # which would attach a process that only had it imported
        from shmprof.client.changes import Changes

        socket = self.ask(lambda one: os.path.abspath(one.path))
        sources: Sequence[str] = self._settings.sources
        if not (current := client.attachment.current()[0]):
            sources, branch, note = self._settings.measured()
            self.notes += [note] * bool(note)
        roots, branch, counts = current or (None, branch, False)
        name = os.environ.get("SHMPROF_NAME") or "pytest"
        labels = dict(with_tags(self._labels, self._run))
        try:
            client.attach(socket, None, name, labels, sources or roots, branch, counts)
        except client.AttachError as error:
            self.notes.append(f"the tests' own process is not measured: {error}")
        else:
            self._changes = Changes()
        os.environ["SHMPROF_SOCKET"] = socket
        if "SHMPROF_PYTHON_PACKAGE" not in os.environ:  # which only `run` and this plugin set
            kept = (roots or ()) if "SHMPROF_PYTHON" in os.environ and not sources else ()
            os.environ.update(PythonOptions(sources, branch, packages=kept).apply(os.environ))
        watch_children(lambda: setattr(self, "_has_unmeasured_child", bool(self._open)))

    @contextlib.contextmanager
    def collection(self) -> Iterator[None]:
        with self.set_up("collection", ""):
            yield
        self._imported = {}

    @contextlib.contextmanager
    def test(self, name: str, path: str) -> Iterator[None]:
        file = self._top and os.path.relpath(os.path.realpath(path), self._top)
        self.has_finished = False
        with self._test(window_name(name), file and window_name(file)):
            yield
        # An import runs once, in whichever test comes first, and later tests may depend on it.
        if imported := self._imported:
            with self.set_up("imports", "", is_reported=True):
                self._imported = {}
                self._open[-1].update(imported)

    @contextlib.contextmanager
    def set_up(self, what: str, serves: str, is_reported: bool = False) -> Iterator[None]:
        """For work that is done once for all the tests whose names start with `serves`."""
        self._set_ups += 1
        name = window_name(f"set-up {self._run[1:]}.{self._set_ups}: {what}")
        command = self._command(serves, is_reported)
        if self._set_ups == 1:  # which serves all the tests
            command = replace(command, commit=self._work_tree[0], edits=self._work_tree[1])
        earlier_doubt, self._has_unmeasured_child = self._has_unmeasured_child, False
        window = self._start(name, command)
        try:
            with self._counting(window) as gains:
                yield
        finally:
            doubt, self._has_unmeasured_child = self.take_doubt(), earlier_doubt
            if window:
                self._stop(window, _reported(gains if command.reports else {}) | {"doubt": doubt})

    def take_doubt(self) -> str | None:
        has_doubt, self._has_unmeasured_child = self._has_unmeasured_child, False
        return Doubt.UNMEASURED_CHILD.value if has_doubt else None

    @contextlib.contextmanager
    def _test(self, name: str, file: str | None) -> Iterator[None]:
        changes, command, started_at = self._changes, self._command(None), _now()
        company = changes and changes.company()
        if changes and self._standing and self._standing.company == company:
            changes.begin_round()
            window: Window | None = self._standing.window
        else:
            self._drop_standing()
            if self._was_alone and command.reports:
                window = self._start(f"set-up {self._run[1:]}: the next test", self._command(""))
            else:
                window = self._start(name, command)
            self._was_alone = bool(window and window.is_alone)
            if window and window.name != name and self._was_alone:
                self._standing = _Standing(window, company)
        try:
            with self._counting(window) as gains:
                yield
        finally:
            reported = _reported(gains if command.reports else {})
            reported |= {"name": name, "started_at": started_at, "file": file}
            doubt = self.take_doubt()
            reported["doubt"] = doubt if self.has_finished else Doubt.UNFINISHED.value
            if changes and self._standing and self._standing.company == changes.company():
                self._tally(self._batch.add(command, reported | {"stopped_at": _now()}))
                self.with_counts += bool(gains)
            elif window:
                self._standing = None
                stopped = self._stop(window, reported)
                self.kept += bool(stopped)
                self.with_counts += bool(stopped and stopped.series)

    def finish(self) -> None:
        self._tally(self._batch.finish())
        self._drop_standing()

    def _tally(self, outcomes: list[ShmprofError | None]) -> None:
        self.kept += outcomes.count(None)
        self.failures += map(str, filter(None, outcomes))

    def _drop_standing(self) -> None:
        if standing := self._standing:
            self._standing = None
            with contextlib.suppress(ShmprofError):  # it is no test's window
                self.ask(lambda one: one.forget(window=standing.window.name))

    def _collect(self) -> None:
        gains, new = self._changes.take() if self._changes else ({}, [])
        self._imported |= {key: gains[key] for key in new if key in gains}
        for window in self._open:
            for key, gain in gains.items():
                window[key] = window.get(key, b"") + gain

    def _command(self, serves: str | None, is_reported: bool = False) -> Command:
        pid = self._pid if self._settings.measures_itself else None
        reports = is_reported or (self._changes and self._changes.are_whole())
        format = PythonOptions.format if reports else None
        return Command(tuple(self._tags), pid, format, self._run[1:], serves)

    def _start(self, name: str, command: Command) -> Window | None:
        scope = self._settings.name, self._settings.labels
        try:
            return self.ask(
                lambda one: one.start_window(name, *scope, restart=True, command=command)
            )
        except ShmprofError as error:
            self.failures.append(str(error))
            return None

    def _stop(self, window: Window, reported: dict[str, object]) -> Window | None:
        try:
            return self.ask(lambda one: one.stop_window(window.name, reported=pack(reported)))
        except ShmprofError as error:
            self.failures.append(str(error))
            return None

    @contextlib.contextmanager
    def _counting(self, window: Window | None) -> Iterator[Gains]:
        """Gives what this process gains meanwhile, which is whole once the block has ended."""
        if self._open:  # otherwise it also takes what ran since the last window, as in hooks
            self._collect()
        self._open.append({})
        try:
            with self._tagging(window.tag if window else None):
                yield self._open[-1]
        finally:
            self._collect()
            self._open.pop()

    @contextlib.contextmanager
    def _tagging(self, tag: str | None) -> Iterator[None]:
        """The processes that start meanwhile are the window's own."""
        before = os.environ.get(_LABELS)
        if tag:
            self._tags.append(tag)
            os.environ[_LABELS] = format_labels(
                with_tags(parse_labels((before or "").split(",")), tag)
            )
        try:
            yield
        finally:
            if tag:
                self._tags.remove(tag)
            if before is None:
                os.environ.pop(_LABELS, None)
            else:
                os.environ[_LABELS] = before


def _reported(gains: Gains) -> dict[str, object]:
    return {"keys": [*gains], "changes": [*gains.values()]}


def window_name(title: str) -> str:
    """A longer id would be refused, so its end is replaced by a hash."""
    data = title.encode(errors="backslashreplace").replace(b"\0", b"\\x00")
    if len(data) > MAX_NAME:
        data = data[: MAX_NAME - 64] + hashlib.sha256(data).hexdigest().encode()
    return data.decode(errors="ignore")
