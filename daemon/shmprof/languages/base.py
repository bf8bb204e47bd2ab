"""What every language provides. Nothing above this package names a language."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from shmprof.elf.binary import Binary
from shmprof.mapping.build_map import BuildMap, Unmapped
from shmprof.mapping.conventions import Conventions, StockTotal
from shmprof.mapping.coverage import FileCoverage
from shmprof.mapping.finder import Finder
from shmprof.mapping.listing import Functions
from shmprof.mapping.remarks import Remarks
from shmprof.mapping.rules import PathRules
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.packed_map import SourceFile

if TYPE_CHECKING:
    from shmprof.mapping.selection import Selection

# One file's bytes, or several files by their paths.
Exported = bytes | memoryview | dict[str, bytes]


class MapCheck(NamedTuple):
    """
    What a language says of a binary that has its counters: the `files` of a map that can be read,
    and a `remark` on what is lacking. `name` is for a remark that is a check of its own.
    """

    files: list[SourceFile]
    remark: ShmprofError | None = None
    name: str = ""


class Language:
    """
    Reads the series of one format in one snapshot, and keeps what it has decoded of them. One
    thread may use it. A language needs only `title` and `functions`, and `maps` if it counts lines.
    """

    title: ClassVar[str]
    # Advice for a user who has only marks, and needs counts.
    how_to_count: ClassVar[str] = ""

    def __init__(self, snapshot: Snapshot, finder: Finder) -> None:
        self.snapshot, self.finder = snapshot, finder

    def functions(self, series: Series) -> Functions:
        """Raises ShmprofError if it cannot be read. Newer series are asked for first."""
        raise NotImplementedError

    def maps(self) -> Iterable[BuildMap | Unmapped]:
        """Those of all its builds, and of the finder's files that never ran."""
        return ()

    def conventions(self, rules: PathRules) -> Conventions | None:
        """
        From the project's settings for its stock tool, if the rules want them. It is asked after
        `maps` and before any count, so it also learns here where the project is.
        """
        return None

    def complete(
        self, selection: "Selection", files: dict[str, FileCoverage], remarks: Remarks
    ) -> None:
        """After the maps have been counted, add the files that none has, and what qualifies all."""

    def stock_total(self) -> StockTotal | None:
        """After `complete`, if it has conventions."""
        return None

    def out_of_scope(self, selection: "Selection") -> Callable[[str], bool]:
        """A test for the paths of its own source files that no process was asked to measure."""
        return lambda path: False

    def export(self, rules: PathRules, remarks: Remarks, seek_races: bool) -> Exported:
        """The counts in its own format. Needed only if its line in the table names one."""
        raise NotImplementedError

    @staticmethod
    def read_stock(data: bytes, status: os.stat_result, path: str) -> Snapshot:
        """A stock tool's file. Needed only if its line in the table names a magic number."""
        raise NotImplementedError

    @staticmethod
    def why_unmeasured(snapshot: Snapshot) -> ShmprofError | None:
        """For a run that was to measure this language. None if it has measured some code."""
        return None

    @staticmethod
    def examine(binary: Binary) -> MapCheck | None:
        """None if the binary has none of its counters."""
        return None
