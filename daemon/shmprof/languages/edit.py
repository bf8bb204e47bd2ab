"""How one text of a source file differs from another, in terms of what could run differently."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple


class Reach(IntEnum):
    """What a change outside any function can affect."""

    NOTHING = 0
    FILE = 1  # the code of its own file, unless another file uses that
    PROGRAM = 2  # every program that has the file
    ALL = 3  # also programs that have none of its code, as with a header


class Edit(NamedTuple):
    """
    `functions` has the lines, in the first text, of each function that the second has changed.
    """

    functions: Sequence[range] = ()
    reach: Reach = Reach.NOTHING
