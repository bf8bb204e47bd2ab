"""A module's functions and their value sites, in terms that fit every language."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shmprof.mapping.metric import Metric
from shmprof.profile import values
from shmprof.profile.arrays import Indices, Words
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.manifest import Layout
from shmprof.protocol.packed_map import SourceFile

UNREADABLE = "unreadable"
# What the name starts with of a function that only a missing file could name.
UNNAMED = "unnamed."
# The file of a function that a map knowingly leaves out, such as one that the compiler made up.
NOWHERE = SourceFile("")


class Located(NamedTuple):
    """Where a map has a function. `number` is None for one that has no counters in this build."""

    number: int | None
    symbol: str
    file: SourceFile
    line: int


@dataclass(frozen=True)
class Site:
    """
    The `number`th site of its kind in a function, with the most frequent value first. A value is a
    target's name, a number, or None for an unknown target. After evictions, any value can have been
    seen up to `error` times more often than it says here.
    """

    kind: str
    number: int
    total: int
    error: int
    values: list[tuple[str | int | None, int]]

    @classmethod
    def of(
        cls, kind: str, number: int, rows: Words, label: Callable[[int, int], str | int | None]
    ) -> "Site":
        """`label` gets a row's scope and value."""
        counts = {values.UNLISTED: 0, values.ERROR: 0}
        listed = []
        for _, scope, value, count in values.by_count(rows).tolist():
            if scope in counts:
                counts[scope] = count
            else:
                listed.append((label(scope, value), count))
        total = sum(count for _, count in listed) + counts[values.UNLISTED]
        return cls(kind, number, total, counts[values.ERROR], listed)


@dataclass(frozen=True)
class Functions:
    """
    `counts` go with `names`, the highest first, and `measure` says what they are: `calls`; or where
    the compiler does not count those, `peak`, the function's largest counter; or `ran`. `sites` has
    those that ran of the function at a position.

    `numbers` has the position at which the language gave each name. That is the same in all series
    of a build, and tells namesakes apart. `locate` reads the build's map, which can be slow and can
    raise ShmprofError. It gives nothing if the build has no map.

    A largest counter does not add up over time, but each counter does. Where that matters,
    `counters` gives, in the order of the numbers, the names, how many counters each has, and all
    those counters.

    `owners` has each segment that says whether code ran, with the number of the function that each
    of its cells belongs to, or -1. A cell is a word, or a byte if there are eight owners for each
    word. It is the same for all series of a build, and empty if the language does not say. Where
    the compiler counts a function's code as part of another's, `inlined` has the numbers of both,
    if that code ran.

    An interpreter's series have its `runtime`, and each but its own has the one `file` that holds
    all its functions. If its manifest has the directory of that file's project, that is `folder`.
    A named counter's has the `metric`, which stands as its only function.
    """

    kind: str
    measure: str
    names: list[str]
    counts: list[int]
    numbers: list[int]
    sites: Callable[[int], list[Site]]
    locate: Callable[[], Sequence[Located]]
    counters: Callable[[], tuple[list[str], Indices, Words]] | None = None
    owners: Callable[[], dict[str, Indices]] = dict
    inlined: Callable[[], Iterable[tuple[int, int]]] = tuple
    may_inline: bool = False  # the compiler may have done that without leaving any trace
    runtime: str = ""
    file: str = ""
    folder: str = ""
    metric: Metric | None = None

    @classmethod
    def of(
        cls,
        kind: str,
        measure: str,
        names: Sequence[str],
        counts: Sequence[int],
        sites: Callable[[int], list[Site]] = lambda _: [],
        locate: Callable[[], Sequence[Located]] = tuple,
    ) -> "Functions":
        order = sorted(range(len(names)), key=lambda at: (-counts[at], names[at]))
        in_order = [names[at] for at in order], [counts[at] for at in order]
        return cls(kind, measure, *in_order, order, lambda position: sites(order[position]), locate)

    def by_number(self) -> tuple[list[str], list[int]]:
        """The names and the counts in the language's own order."""
        order = sorted(range(len(self.numbers)), key=self.numbers.__getitem__)
        return [self.names[at] for at in order], [self.counts[at] for at in order]

    def is_set_once(self, layout: Layout) -> bool:
        """Whether only the first run of each function changes the counts."""
        return self.measure == "ran" and bool(layout.marks)

    @property
    def is_readable(self) -> bool:
        return not self.kind.startswith(UNREADABLE)

    @classmethod
    def unreadable(cls, error: ShmprofError) -> "Functions":
        return cls.of(f"{UNREADABLE} ({error})", "calls", [], [])


def largest_cells(owners: Mapping[str, Indices], segments: Mapping[str, Words], size: int) -> Words:
    """The largest cell of each of `size` functions, by number. It is 0 if no part of it ran."""
    largest = np.zeros(size, np.uint64)
    for name, numbers in owners.items():
        words = segments[name]
        cells = words if len(numbers) == len(words) else words.view(np.uint8)
        used = np.flatnonzero((cells != 0) & (numbers >= 0))
        np.maximum.at(largest, numbers[used], cells[used])
    return largest
