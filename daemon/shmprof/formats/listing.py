"""A module's functions and their value sites, in terms that fit every language."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shmprof.profile import values
from shmprof.profile.arrays import Words
from shmprof.protocol.errors import ShmprofError

UNREADABLE = "unreadable"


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
    """

    kind: str
    measure: str
    names: list[str]
    counts: list[int]
    sites: Callable[[int], list[Site]]

    @classmethod
    def of(
        cls,
        kind: str,
        measure: str,
        names: Sequence[str],
        counts: Sequence[int],
        sites: Callable[[int], list[Site]] = lambda _: [],
    ) -> "Functions":
        order = sorted(range(len(names)), key=lambda at: (-counts[at], names[at]))
        in_order = [names[at] for at in order], [counts[at] for at in order]
        return cls(kind, measure, *in_order, lambda position: sites(order[position]))

    @property
    def is_readable(self) -> bool:
        return not self.kind.startswith(UNREADABLE)

    @classmethod
    def unreadable(cls, error: ShmprofError) -> "Functions":
        return cls.of(f"{UNREADABLE} ({error})", "calls", [], [])
