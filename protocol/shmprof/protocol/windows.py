"""A window is a named period. The daemon keeps the counts of what ran in it."""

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
    perhaps the format of manifest whose counts it `reports` at the stop. The window gets
    the other fields.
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
    test, but the set-up of the tests in its run whose names start with that text.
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
    doubt: str | None = None
