"""
A level is a number that each process sets for itself, such as a gauge's value. Unlike a count it
can fall, and what it means changes when its process ends.

A series lists the value of each running process. Of the ended ones it keeps a bounded amount, which
the name of the module's segment chooses. A level belongs to a moment, so a period has none.

shmprof_protocol.h has its words in a region. In a snapshot file, the series has the map `levels`:

    running, ended   bytes, with a pid, a double and a time for each value, in 8 bytes each
    ended_count      the number of ended processes
    flaw             a value of Flaw

Merging joins the running values, reduces the ended ones as Keep says, and takes the larger flaw.
"""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import Layout

MOST_ENDED = 64

_VALUE = struct.Struct("<QdQ")


class Keep(StrEnum):
    """What remains of ended processes."""

    NONE = "=none"  # nothing
    SUM = "=sum"  # the sum of their values
    MIN = "=min"  # the smallest
    MAX = "=max"  # the largest
    LAST = "=last"  # the value that was set last
    EACH = "=each"  # the MOST_ENDED values that were set last


_BY_SEGMENT = {keep.value: keep for keep in Keep}


class Flaw(IntEnum):
    """Why the values are not those of all processes at one moment. The largest one stays."""

    NONE = 0
    PERIOD = 1  # the series stands for a period, as in a window or a delta, and so has no values
    FORGOTTEN = 2  # a `forget` could not take a process out of a seat's smallest, largest or last
    OLD_RELEASE = 3  # values are missing: one that knows no levels wrote the series without them


class Value(NamedTuple):
    pid: int  # as the process sees it, or 0 if that was not kept
    number: float
    time: int  # when it was set, in nanoseconds since 1970, or 0


def keep_of(layout: Layout) -> Keep | None:
    """None unless the module is a level."""
    return _BY_SEGMENT.get(layout.runs[0].segment) if len(layout.runs) == 1 else None


def reduced(keep: Keep, values: Iterable[Value]) -> tuple[Value, ...]:
    """The result does not depend on their order, except that a sum is rounded."""
    if keep == Keep.NONE or not (ordered := sorted(values, key=_age)):
        return ()
    if keep == Keep.SUM:
        return (Value(0, sum(one.number for one in ordered), ordered[-1].time),)
    if keep in (Keep.MIN, Keep.MAX):
        numbers = [one for one in ordered if not math.isnan(one.number)] or ordered
        return ((min if keep == Keep.MIN else max)(reversed(numbers), key=lambda one: one.number),)
    return tuple(ordered[-MOST_ENDED if keep == Keep.EACH else -1 :])


def _age(value: Value) -> tuple[int, bytes]:
    return value.time, _VALUE.pack(*value)


@dataclass(frozen=True)
class Levels:
    """`ended` is what remains of `ended_count` processes."""

    keep: Keep
    running: tuple[Value, ...] = ()
    ended: tuple[Value, ...] = ()
    ended_count: int = 0
    flaw: Flaw = Flaw.NONE

    @property
    def has_values(self) -> bool:
        return bool(self.running or self.ended)

    def __add__(self, other: "Levels") -> "Levels":
        return Levels(
            self.keep,
            self.running + other.running,
            reduced(self.keep, self.ended + other.ended),
            (self.ended_count + other.ended_count) % 2**64,
            max(self.flaw, other.flaw),
        )

    def of_period(self) -> "Levels":
        return Levels(self.keep, flaw=Flaw.PERIOD)

    def all_ended(self) -> "Levels":
        return replace(self, running=()) + Levels(self.keep, (), self.running, len(self.running))

    def without_ended(self, earlier: "Levels") -> "Levels":
        """Remove the processes that had ended at an earlier reading of the same region."""
        count = self.ended_count - earlier.ended_count
        if count <= 0:
            return replace(self, ended=(), ended_count=0)
        if not (self.ended and earlier.ended):
            return replace(self, ended_count=count)
        now, before = self.ended[-1], earlier.ended[-1]
        if self.keep == Keep.SUM and math.isfinite(before.number):
            rest = now._replace(number=now.number - before.number)
            return replace(self, ended=(rest,), ended_count=count)
        if self.keep == Keep.EACH:
            known = set(map(_age, earlier.ended))
            later = tuple(one for one in self.ended if _age(one) not in known)
            return replace(self, ended=later, ended_count=count)
        # A forgotten value that still prevails hides those that came after it.
        is_hidden = self.keep == Keep.SUM or now.time == before.time
        return replace(self, ended_count=count, flaw=Flaw.FORGOTTEN if is_hidden else self.flaw)


def encode_levels(levels: Levels) -> dict[str, Any]:
    running, ended = (
        b"".join(_VALUE.pack(*one) for one in values) for values in (levels.running, levels.ended)
    )
    count, flaw = levels.ended_count, levels.flaw.value
    return {"running": running, "ended": ended, "ended_count": count, "flaw": flaw}


def decode_levels(series: Fields, layout: Layout) -> Levels | None:
    if (keep := keep_of(layout)) is None:
        return None
    if (saved := series.optional("levels", dict)) is None:
        return Levels(keep, flaw=Flaw.OLD_RELEASE)
    fields = Fields(saved)
    try:
        running, ended = (
            tuple(map(Value._make, _VALUE.iter_unpack(fields.get(name, bytes))))
            for name in ("running", "ended")
        )
        flaw = Flaw(fields.get("flaw", int))
    except (struct.error, ValueError) as error:
        raise MalformedError("the values of a gauge are not valid") from error
    return Levels(keep, running, reduced(keep, ended), fields.get("ended_count", int), flaw)
