"""
A window is a named period. The daemon keeps the counts of what ran in it.

`select.window` names the window in the requests `start`, `stop`, `snapshot` and `forget`. Each user
has their own names, of 1 to 4,096 bytes. Windows survive a disconnect and a restart of the daemon.

- In `start`, the rest of `select` is what the window covers. It replaces a stopped window of that
  name, and with `restart` an open one.
- `snapshot` gives what ran in the window, so far if it is open, and sets the file's `started_at`.
  The rest of `select` narrows it, but `pid` cannot be combined with a window. A series' `until`
  lies within the window, unless it is unknown.
- `forget` with only a window deletes that one. With an empty `select` it deletes all of the
  caller's windows, and all counts that the caller may read.

Windows of commands

If `start` has a `command`, the window tells its own processes from those of other such windows. The
answer has a `tag`. Add it to the label `shmprof.window` of the processes that you start, with `+`
between tags. A user may have 1,000 such windows open.

A test runner that is attached itself has a tag of its own, which starts with `!`. It gives its
counts in a sealed memfd that comes with `stop`. That holds a map:

    keys               the keys of manifests
    changes            for each key, pairs of 8-byte numbers: a word's position and its gain
    name, started_at   optional: the window takes these in place of its own
    file, doubt        optional: the window takes these too

If `start` answers `is_alone`, no other process counts, and before one does, the daemon changes the
second word of the runner's round module (see outline.py). Until then the runner needs no window for
each test. It sends `record` instead, with a memfd whose map has the list `windows`. Each of those
has the fields above and `stopped_at`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from shmprof.protocol.errors import MalformedError
from shmprof.protocol.record import OPTIONAL, Record
from shmprof.protocol.source import Labels, Selector

MAX_NAME = 4096

# The daemon takes this label out of a process's labels. Its value has the tags of the windows that
# the process was started in. A private tag names a test runner, and keeps it out of other runners'
# windows.
TAG_LABEL, TAG_SEPARATOR, PRIVATE = "shmprof.window", "+", "!"


def tag_at(started_at: float) -> str:
    """A later window has a greater tag."""
    return f"{int(started_at * 1e6):016x}"


def split_tags(labels: Labels) -> tuple[Labels, tuple[str, ...]]:
    tags = dict(labels).get(TAG_LABEL, "").split(TAG_SEPARATOR)
    return tuple(label for label in labels if label[0] != TAG_LABEL), tuple(filter(None, tags))


def with_tags(labels: Labels, *more: str) -> Labels:
    others, tags = split_tags(labels)
    return (*others, (TAG_LABEL, TAG_SEPARATOR.join([*tags, *more])))


def check_window_name(name: str) -> str:
    if not 0 < len(name.encode(errors="replace")) <= MAX_NAME or "\0" in name:
        raise MalformedError(f"a window's name must have 1 to {MAX_NAME} bytes", "Choose another.")
    return name


class Doubt(StrEnum):
    """Why a window may lack some of what its test runs."""

    UNFINISHED = "unfinished"
    UNMEASURED_CHILD = "unmeasured-child"


@dataclass(frozen=True)
class Command(Record):
    """
    Asks for a window that tells the processes started in it from their neighbours. `within` has the
    tags of the process that asks. A test runner that is attached itself also gives its `pid`, and
    perhaps the format of manifest whose counts it `reports` at the stop.

    The window gets the other fields. `run` is any text that the windows of one run of tests share.
    `commit` is the work tree's commit. `edits` has a text for each edited file: the start of git's
    id of its content, `?` if it is untracked, a space and its name.
    """

    within: tuple[str, ...] = ()
    pid: int | None = None
    reports: str | None = None
    run: str | None = None
    serves: str | None = None
    commit: str | None = None
    edits: Annotated[tuple[str, ...], OPTIONAL] = ()

    def is_own(self, tags: Iterable[str], pid: int) -> bool:
        """Whether a region with these tags is of the process that reports its own counts."""
        has_tag = any(tag.startswith(PRIVATE) and tag in self.within for tag in tags)
        return has_tag and pid == self.pid and bool(self.reports)


@dataclass(frozen=True)
class Window(Record):
    """
    `stopped_at` is None while it is open. `size` is the bytes that the daemon keeps for it. That of
    a command has a `tag`. Those of one test runner have the same `run`. One that `serves` is no
    test, but the set-up of the tests in its run whose names start with that text, and the answer to
    `windows` does not list it. A field that does not apply is nil.
    """

    name: str
    selector: Annotated[Selector, "select"]
    started_at: float
    stopped_at: float | None
    size: int
    tag: str | None = None
    run: str | None = None
    serves: str | None = None
    series: int | None = None  # how many have counted, once it has stopped
    is_alone: bool | None = None  # at its start: whether all counts were its runner's to report
    commit: str | None = None  # with `edits`, the state of the work tree
    edits: Annotated[tuple[str, ...], OPTIONAL] = ()
    file: str | None = None  # that of its test, from the top of the repository
    doubt: str | None = None  # a value of Doubt
