"""What a Python series holds: one version of a source file, or a process's roots."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from shmprof.profile import values
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import MalformedError, ShmprofError, VersionError
from shmprof.protocol.fields import Fields, checked
from shmprof.protocol.manifest import VALUES, Manifest
from shmprof.protocol.outline import COUNTS, MARKS, PYTHON_BODY_VERSION, ROUNDS, Slots
from shmprof.protocol.text import printable

FORMAT = "python"

Arc = tuple[int, int]
T = TypeVar("T")


class Function(NamedTuple):
    """`first` is its first decorator's line, if it has one, and `body` is where its body starts."""

    name: str
    first: int
    body: int
    last: int


@dataclass(frozen=True)
class Process:
    """`roots` is what it was told to measure, or None for the default."""

    python: str
    roots: tuple[str, ...] | None


@dataclass
class SourceFile:
    """
    `digest` is the SHA-256 of its text. `hits` has every line with code. Unless `is_counted`, a 1
    there, in `calls` or in `arcs` only says that something ran. `unknown` lines may have run before
    an attach. `arcs` is None unless every process recorded them.
    """

    path: str
    digest: bytes
    python: str
    is_counted: bool
    hits: Counter[int]
    calls: Counter[Function]
    arcs: Counter[Arc] | None
    unknown: set[int] = field(default_factory=set)
    top: str = ""  # the directory of its project
    waiting: set[int] = field(default_factory=set)  # the first lines of functions seen on a stack

    @classmethod
    def never_run(
        cls, path: str, has_code: bytes = b"", functions: Iterable[tuple[str, int, int, int]] = ()
    ) -> "SourceFile":
        """From the parts of its outline."""
        hits = Counter({line: 0 for line, flag in enumerate(has_code) if flag})
        return cls(
            path, b"", "", True, hits, Counter({Function(*one): 0 for one in functions}), None
        )

    @property
    def has_run(self) -> bool:
        return any(self.hits.values())

    def symbols(self) -> list[str]:
        return [function.name for function in self.calls]

    def add(self, other: "SourceFile") -> None:
        """Merge in another build of the same text: another Python's, or with other options."""
        # A process that attaches again with other options keeps its old modules, empty.
        if not self.has_run:
            self.is_counted, self.arcs = other.is_counted, other.arcs
        elif other.has_run:
            self.is_counted &= other.is_counted
            has_arcs = self.arcs is not None and other.arcs is not None
            self.arcs = Counter(self.arcs) + Counter(other.arcs) if has_arcs else None
        self.hits.update(other.hits)
        # Versions of Python disagree on which lines of a function have code.
        known = {function[:2]: function for function in self.calls}
        for function, count in other.calls.items():
            self.calls[known.get(function[:2], function)] += count
        self.unknown |= other.unknown
        self.waiting |= other.waiting
        if not self.is_counted:
            self.hits, self.calls = _as_marks(self.hits), _as_marks(self.calls)
            self.arcs = self.arcs and _as_marks(self.arcs)


def _as_marks(counts: Counter[T]) -> Counter[T]:
    return Counter({key: min(count, 1) for key, count in counts.items()})


def _path(value: bytes) -> str:
    if not value.startswith(b"/") or b"\0" in value:
        raise MalformedError("a Python module's path is not an absolute one")
    return os.fsdecode(value)


def _function(item: list[object]) -> Function:
    if len(item) != len(Function._fields):
        raise MalformedError("a Python function is not a name and three lines")
    lines = (checked(line, int, "a function's line") for line in item[1:])
    return Function(printable(checked(item[0], str, "a function's name")), *lines)


def decode(series: Series, manifest: Manifest) -> Process | SourceFile:
    body = Fields.unpack(manifest.body())
    if not 1 <= (version := body.get("version", int)) <= PYTHON_BODY_VERSION:
        raise VersionError("a Python module", version, PYTHON_BODY_VERSION)
    python = body.get("python", str)
    if body.optional("path", bytes) is None:
        has_roots = body.optional("roots", list) is not None
        return Process(
            python, tuple(map(_path, body.list_of("roots", bytes))) if has_roots else None
        )

    has_code = np.frombuffer(body.get("lines", bytes), np.uint8)
    functions = [_function(item) for item in body.list_of("functions", list)]
    slots = Slots(len(has_code), len(functions))
    is_counted = COUNTS in series.segments
    cells = _cells(series) if is_counted else np.minimum(_cells(series), 1)
    if len(cells) < (slots.total if version > 1 else slots.waiting.start):
        raise MalformedError("a Python module has fewer slots than its manifest needs")
    ran, unknown, calls, was_running, waiting = (
        cells[part.start : part.stop]
        for part in (slots.ran, slots.unknown, slots.calls, slots.was_running, slots.waiting)
    )
    lines = np.flatnonzero((has_code != 0) | (ran != 0))
    hits = Counter(dict(zip(lines.tolist(), ran[lines].tolist(), strict=True)))
    # A call that was under way at the attach shows as one, until another is seen.
    entries = np.maximum(calls, np.minimum(was_running, 1)).tolist()
    return SourceFile(
        _path(body.get("path", bytes)),
        body.get("digest", bytes),
        python,
        is_counted,
        hits,
        Counter(dict(zip(functions, entries, strict=True))),
        _arcs(series, hits, is_counted) if series.layout.sites else None,
        set(np.flatnonzero(unknown).tolist()),
        _path(top) if (top := body.optional("top", bytes)) else "",
        {functions[number].first for number in np.flatnonzero(waiting).tolist()},
    )


def _cells(series: Series) -> NDArray[Any]:
    words = series.segments.get(COUNTS, series.segments.get(ROUNDS))
    return (
        series.segments.get(MARKS, np.zeros(0, np.uint64)).view(np.uint8)
        if words is None
        else words
    )


def line_slots(manifest: Manifest) -> range:
    """For a file's manifest that `decode` took."""
    return Slots(len(Fields.unpack(manifest.body()).get("lines", bytes)), 0).ran


def lines_run(series: Series, slots: range) -> list[int]:
    return np.flatnonzero(_cells(series)[slots.start : slots.stop]).tolist()


def no_files() -> ShmprofError:
    return ShmprofError(
        "no Python file has been measured",
        "Name the code's directory with --source, or with attach(source=...).",
    )


def has_files(snapshot: Snapshot) -> bool:
    manifests = (one for one in snapshot.manifests.values() if one.layout.format == FORMAT)
    return any(Fields.unpack(one.body()).optional("path", bytes) for one in manifests)


def _arcs(series: Series, hits: Counter[int], is_counted: bool) -> Counter[Arc]:
    """An arc can be recorded ahead of time, and an exception then keep its line from running."""
    rows = series.segments.get(VALUES, values.no_rows())
    rows = rows[values.is_listed(rows)]
    ends = np.ascontiguousarray(rows[:, values.VALUE]).view(np.int32).reshape(-1, 2).tolist()
    arcs: Counter[Arc] = Counter()
    for (end, start), count in zip(ends, rows[:, values.COUNT].tolist(), strict=True):
        if end < 0 or hits[end]:
            arcs[start, end] = arcs[start, end] + count if is_counted else 1
    return arcs
