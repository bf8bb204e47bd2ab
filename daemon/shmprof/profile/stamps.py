"""
A stamp says when a word last changed, and is never earlier than the truth.

It is twice the milliseconds since 1970. One is added if it is only a bound, so that the change may
have been any time before. Stamps therefore merge by their maximum, and 0 stands for never.
"""

from collections.abc import Mapping

import numpy as np

from shmprof.profile.arrays import Words
from shmprof.protocol.manifest import Layout, Rule

Stamps = dict[str, Words]

# The start of the year 9999.
STAMP_LIMIT = 2 * 253_370_764_800_000


def stamp_at(time: float, is_bound: bool = False) -> int:
    return 2 * round(min(max(time * 1000, 1), STAMP_LIMIT // 2)) + is_bound


def time_of(stamp: int) -> float:
    return stamp // 2 / 1000


def is_bound(stamp: int) -> bool:
    return bool(stamp % 2)


def stamped_segments(layout: Layout) -> list[str]:
    """Only a word that is added to changes each time that its code runs."""
    return [name for name, rule in layout.rules.items() if rule == Rule.SUM]


def stamp_all(layout: Layout, segments: Mapping[str, Words], stamp: int) -> Stamps:
    """The same stamp for each word that has counted."""
    return {name: (segments[name] != 0) * np.uint64(stamp) for name in stamped_segments(layout)}
