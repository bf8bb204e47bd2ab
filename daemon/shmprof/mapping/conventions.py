"""
What a project has told a language's stock tool, in the terms that every language shares.

Conventions move files before the placing, and choose among them after it. Only `report`, `export`
and the live page ask for them, so `affected` and the store see every file.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from shmprof.mapping.build_map import Part
    from shmprof.mapping.totals import Share


class Conventions:
    """
    Which files the tool would report on, and under what paths. These methods are also asked about
    the files of other languages, and must leave those alone.
    """

    def map(self, recorded: str) -> str:
        return recorded

    def survey(self, places: "Mapping[Part, str]") -> None:
        """Called once, when all the files of the builds have their places, and before `keeps`."""

    def keeps(self, place: str, recorded: str) -> bool:
        return True


class StockTotal(NamedTuple):
    """
    The one figure that a tool would give for its language's files, and `text` as it would print
    that. `minimum` is the least that the project's settings allow, or 0.
    """

    tool: str
    share: "Share"
    text: str
    minimum: float
    is_too_low: bool
