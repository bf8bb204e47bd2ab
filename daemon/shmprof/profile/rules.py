"""What each merge rule does to arrays of words. In a series, zeros always mean that nothing ran."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shmprof.profile.arrays import Words
from shmprof.profile.traces import Traces
from shmprof.profile.values import add_tables, subtract_tables
from shmprof.protocol.manifest import INHERITED, TRACES, VALUES, Layout, Rule

_ONE = np.uint64(1)


class Operations(NamedTuple):
    """Both functions return their result, and may overwrite their first argument."""

    merge: Callable[[Words, Words], Words]
    subtract: Callable[[Words, Words], Words]


def subtract_to_zero(later: Words, earlier: Words) -> Words:
    return np.subtract(later, np.minimum(later, earlier), out=later)


def _earliest(total: Words, more: Words) -> Words:
    """Take the smaller nonzero word. Subtracting 1 first makes zero the largest number."""
    np.add(np.minimum(total - _ONE, more - _ONE), _ONE, out=total)
    return total


_SUMS = Operations(lambda total, more: np.add(total, more, out=total), subtract_to_zero)
_BITS = Operations(
    lambda total, more: np.bitwise_or(total, more, out=total),
    lambda later, earlier: later & ~earlier,
)
BY_RULE = {
    Rule.SUM: _SUMS,
    Rule.OR: _BITS,
    Rule.AND: _BITS,  # a series holds the bits that have been cleared
    Rule.FIRST: Operations(_earliest, lambda later, earlier: later * (earlier == 0)),
}
_BY_NAME = {
    INHERITED: _SUMS,
    VALUES: Operations(add_tables, subtract_tables),
    TRACES: Operations(
        lambda total, more: (Traces.from_words(total) + Traces.from_words(more)).to_words(),
        lambda later, earlier: (Traces.from_words(later) - Traces.from_words(earlier)).to_words(),
    ),
}


def operations(layout: Layout, segment: str) -> Operations:
    return _BY_NAME.get(segment) or BY_RULE[layout.rules[segment]]


def gather_segments(layout: Layout, runs: list[Words]) -> dict[str, Words]:
    """Join the words of a module's runs by segment. A segment of one run is not copied."""
    pieces: dict[str, list[Words]] = {name: [] for name in layout.rules}
    for run, words in zip(layout.runs, runs, strict=True):
        pieces[run.segment].append(words)
    return {
        name: parts[0] if len(parts) == 1 else np.concatenate(parts)
        for name, parts in pieces.items()
    }
