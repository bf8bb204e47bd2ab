"""What the live page shows of one choice of processes, and what has changed in it of late."""

import time
from collections import Counter, deque
from collections.abc import Callable, Hashable, Set
from dataclasses import replace
from typing import NamedTuple

from shmprof.analysis.line_windows import windows_by_line
from shmprof.formats.following import Following, Run, run_between, shape_of
from shmprof.mapping.coverage import FileCoverage, as_rows
from shmprof.mapping.demangling import demangle
from shmprof.mapping.finder import Finder
from shmprof.mapping.remarks import Remarks
from shmprof.mapping.rules import PathRules
from shmprof.mapping.totals import Summary
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable
from shmprof.report.html import data
from shmprof.report.html.shell import page_of
from shmprof.report.report import File, Heading
from shmprof.web.edits import Edits

_RECENT_SECONDS = 5.0  # over which rates are taken
# A whole reading that is not sure to be needed waits this long, or this many times its cost.
_RETRY_SECONDS, _RETRY_FACTOR = 5.0, 100
_MOST_HOT = 12
_UNPROVEN = "The source is not shown here, since no build's map has its hash."


class Turn(NamedTuple):
    """
    One reading. If it `is_late`, no page has asked for a while, so what is new in it need not have
    just run. `is_stopped` says that it is of a window that has ended. With `pages`, only those
    pages' files need be counted.
    """

    serial: int
    is_late: bool = False
    is_stopped: bool = False
    pages: Set[str] | None = None


class View:
    """
    Each update has a serial number, and a page gets only the files that have changed since the one
    that it has. A page gets times in milliseconds. One thread may use it.
    """

    def __init__(self, finder: Finder, find_rules: Callable[[], PathRules]) -> None:
        self._finder, self._find_rules = finder, find_rules
        self._following: Following | None = None
        self._shape: Hashable = None
        self._snapshot = Snapshot.of([], {}, [], 0.0)
        self._now = self._retry_at = 0.0
        self._is_stopped = False
        self._edits = Edits((), 0)
        self._problem = ""
        self._begun = 0  # the serial number of the last whole reading
        self._changed: dict[str, int] = {}
        self._paths: dict[str, str] = {}  # by page
        self._proven: set[str] = set()
        self._ran_at: dict[str, dict[int, int]] = {}  # when each line last ran
        self._function_ran_at: dict[str, dict[int, int]] = {}  # by first line
        self._file_ran_at: dict[str, int] = {}
        self._hottest = 0
        self._calls: deque[tuple[float, Counter[tuple[str, int, str]]]] = deque()

    def follow(self, snapshot: Snapshot, turn: Turn) -> bool:
        """If it cannot, `read` comes next."""
        following, shape = self._following, (shape_of(snapshot), turn.is_stopped)
        # The cause of a problem may be outside the snapshot, as in the project's settings.
        is_in_doubt = following.lacks_remarks if following else bool(snapshot.series)
        if (
            shape != self._shape
            or self._is_late(snapshot, turn)  # and then only the daemon knows the last runs
            or (is_in_doubt and time.monotonic() > self._retry_at)
            or self._edits.has_any()
        ):
            return False
        self._shape = None  # so that after a failure the next reading starts anew
        start, pages = self._counted_at, turn.pages
        only = None if pages is None else {self._paths.get(page, "") for page in pages}
        if (runs := following.advance(snapshot, only) if following else {}) is not None:
            self._take(snapshot, runs, turn, start)
        return runs is not None

    def read(self, snapshot: Snapshot, turn: Turn) -> None:
        """Makes a whole reading, of a snapshot with last runs."""
        self._shape, self._begun, used = None, turn.serial, time.process_time()
        start = self._counted_at
        runs = self._read(snapshot)
        cost = time.process_time() - used
        self._retry_at = time.monotonic() + max(_RETRY_SECONDS, _RETRY_FACTOR * cost)
        self._take(snapshot, runs, turn, start)

    @property
    def _counted_at(self) -> float:
        """When all files were last counted."""
        return (self._following.snapshot if self._following else self._snapshot).taken_at

    def _is_late(self, snapshot: Snapshot, turn: Turn) -> bool:
        """A stopped window's own time stands still."""
        return turn.is_late and snapshot.taken_at != self._snapshot.taken_at

    def _take(self, snapshot: Snapshot, runs: dict[str, Run], turn: Turn, start: float) -> None:
        is_late = self._is_late(snapshot, turn)
        self._snapshot, self._is_stopped = snapshot, turn.is_stopped
        self._shape = shape_of(snapshot), turn.is_stopped
        self._changed |= dict.fromkeys(runs, turn.serial)
        for path in runs:
            self._hottest = max(self._hottest, _peak(self._files[path]))
        if is_late:
            self._calls.clear()
        elif start:
            self._note(runs, start)
        self._now = time.time()
        oldest = min(start, self._now - _RECENT_SECONDS)
        while self._calls and self._calls[0][0] < oldest and turn.pages is None:
            self._calls.popleft()

    @property
    def _files(self) -> dict[str, FileCoverage]:
        return self._following.files if self._following else {}

    def _read(self, snapshot: Snapshot) -> dict[str, Run]:
        before, self._following, self._problem = self._files, None, ""
        self._changed, self._paths, self._edits = {}, {}, Edits((), 0)
        started_at = time.time_ns()
        try:
            if not snapshot.series:
                raise ShmprofError(
                    "there are no counts for this choice yet",
                    "They appear here when a program attaches, as with `shmprof run`.",
                )
            self._following = Following(snapshot, self._finder, self._find_rules())
        except ShmprofError as error:
            self._problem, self._ran_at = str(error), {}
            return {}
        reading, files = self._following.reading, self._files
        self._paths = {page_of(reading.coverage.name_of(path)): path for path in files}
        self._proven = {one.path for one in reading.selection.choices if one.file.digest}
        self._edits = Edits(files, started_at)
        self._hottest = max(map(_peak, files.values()))
        same = {path: old for path, old in before.items() if path in files}
        same = {path: old for path, old in same.items() if old.text == files[path].text}
        self._ran_at = {path: own for path, own in self._ran_at.items() if path in same}
        self._function_ran_at = {
            path: own for path, own in self._function_ran_at.items() if path in same
        }
        if not self._snapshot.taken_at:
            return {}
        # Any other file has counts of a long time, and nothing says which of them are new.
        known = self._snapshot.manifests
        same |= {
            one.path: FileCoverage()
            for one in reading.selection.choices
            if one.path in files
            and one.path not in same
            and not any(
                own.layout.build in known
                for part in one.parts
                for own in part.map.series
                if part.file == one.file
            )
        }
        return {path: run_between(old, files[path]) for path, old in same.items()}

    def _note(self, runs: dict[str, Run], start: float) -> None:
        calls, now = Counter[tuple[str, int, str]](), round(self._snapshot.taken_at * 1000)
        for path, (lines, functions) in runs.items():
            if len(lines):
                self._ran_at.setdefault(path, {}).update(dict.fromkeys(lines.tolist(), now))
                self._file_ran_at[path] = now
            self._function_ran_at.setdefault(path, {}).update(
                (one.line, now) for one, _ in functions
            )
            is_counted = self._files[path].is_counted
            for one, added in functions:
                if added or not is_counted:
                    calls[path, one.head or one.line, demangle(one.symbol)] += added * is_counted
        self._calls.append((start, calls))

    def _file(self, path: str) -> File:
        assert self._following
        counts = self._files[path]
        if counts.text is not None and path not in self._proven:
            counts = replace(counts, text=None, problem=_UNPROVEN)
        name = self._following.reading.coverage.name_of(path)
        return File(path, name, counts, Summary.of(counts))

    def _common(self, since: int) -> data.Fields:
        reading = self._following and self._following.reading
        remarks = reading.remarks if reading else Remarks(list(map(str, self._snapshot.losses)))
        root = reading.coverage.root if reading else ""
        heading = Heading.of(self._snapshot, remarks)
        return {
            "heading": data.heading_fields(heading, root),
            "problem": printable(self._problem),
            "hottest": self._hottest,
            "now": round(self._now * 1000),
            "sources": len(heading.sources),
            "isWhole": since < self._begun,
            "isOpen": heading.is_window and not self._is_stopped,
        }

    def index_fields(self, since: int, with_functions: bool) -> data.Fields:
        fields, entries = self._common(since), []
        changed = (path for path, serial in self._changed.items() if serial > since)
        for file in map(self._file, self._files if fields["isWhole"] else changed):
            entry = data.entry_fields(file)
            entry["ranAt"] = self._file_ran_at.get(file.path, 0)
            if with_functions:
                entry["functions"] = data.function_rows(file.counts)
                entry["functionsRanAt"] = self._function_ran_at.get(file.path, {})
            entries.append(data.encode(entry))
        return fields | {"files": data.encode_list(entries), "hot": self._hot()}

    def _hot(self) -> list[tuple[str, str, int, float]] | None:
        """
        Each has its name, page, line, and calls a second, which are 0 if they are unknown. It takes
        two readings to know any.
        """
        calls_since = [calls for start, calls in self._calls if start < self._counted_at]
        if not (self._following and calls_since):
            return None
        total = Counter[tuple[str, int, str]]()
        for calls in calls_since:
            total.update(calls)
        seconds = self._counted_at - self._calls[0][0]
        name_of = self._following.reading.coverage.name_of
        return [
            (printable(name), page_of(name_of(path)), line, calls / seconds)
            for (path, line, name), calls in total.most_common(_MOST_HOT)
            if path in self._files
        ]

    def file_fields(self, since: int, page: str) -> data.Fields:
        fields = self._common(since)
        if (path := self._paths.get(page)) is None:
            return fields | {"problem": fields["problem"] or "this choice has no such file."}
        if fields["isWhole"] or self._changed.get(path, 0) > since:
            file = self._file(path)
            own = data.entry_fields(file) | data.count_fields(file.counts)
            own |= data.text_fields(file.counts) if fields["isWhole"] else {}
            own["functions"] = data.function_rows(file.counts)
            own["ranAt"] = data.flat(as_rows(self._ran_at.get(path, {}).items(), 2))
            fields["file"] = data.encode(own)
        return fields

    def window_fields(self, snapshot: Snapshot, page: str) -> data.Fields:
        """From a snapshot that has the stopped windows."""
        if not (self._following and (path := self._paths.get(page))):
            return data.window_fields(None)
        found = windows_by_line(snapshot, self._following.reading, self._finder, {path})
        return data.window_fields(found.get(path))


def _peak(file: FileCoverage) -> int:
    return int(file.line_rows[:, 1].max(initial=0))
