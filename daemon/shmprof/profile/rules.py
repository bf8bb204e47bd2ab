"""What each merge rule does to arrays of words."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shmprof.protocol.manifest import INHERITED, Layout, Rule

Words = NDArray[np.uint64]


class Operations(NamedTuple):
    """Both change their first argument in place."""

    merge: Callable[[Words, Words], None]
    subtract: Callable[[Words, Words], None]


def add(total: Words, more: Words) -> None:
    np.add(total, more, out=total)


def subtract_to_zero(later: Words, earlier: Words) -> None:
    np.subtract(later, np.minimum(later, earlier), out=later)


_OPERATIONS = {Rule.SUM: Operations(add, subtract_to_zero)}


def operations(layout: Layout, segment: str) -> Operations:
    return _OPERATIONS[Rule.SUM if segment == INHERITED else layout.rules[segment]]


def split_segments(layout: Layout, words: Words) -> dict[str, Words]:
    """Gather a module's words by segment. A segment of one run is a view, not a copy."""
    pieces: dict[str, list[Words]] = {name: [] for name in layout.rules}
    for offset, length, segment in layout.runs:
        pieces[segment].append(words[offset : offset + length])
    return {
        name: parts[0] if len(parts) == 1 else np.concatenate(parts)
        for name, parts in pieces.items()
    }
