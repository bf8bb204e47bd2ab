"""What a build's counters mean, in the terms that every language gives to the code above it."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shmprof.mapping.coverage import FileCoverage
from shmprof.mapping.remarks import title_of
from shmprof.profile.series import Series
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.packed_map import SourceFile
from shmprof.system.projects import project_names

# A release's number in a file name: server-1.2, libweb.so.3, or cargo's tests-0123456789abcdef.
_NUMBER = re.compile(r"[-_](v\d+|\d+\.\d+)(\.\d+)*(?=\.so|$)|(?<=\.so)[.\d]+$|-[0-9a-f]{16}$")

# The files to count, by their numbers in a map, each with its text if that was found.
Texts = Mapping[int, bytes | None]


def unnumbered(name: str) -> str:
    return _NUMBER.sub("", name)


class Release(NamedTuple):
    """Code that was deployed together. All releases of one program have the same `program`."""

    program: str
    name: str

    @classmethod
    def of(cls, series: Series) -> "Release":
        """That of a binary."""
        return cls(unnumbered(title_of(series)), series.layout.build)

    @classmethod
    def never_run(cls, path: str) -> "Release":
        return cls(unnumbered(os.path.basename(path)), path)


@dataclass(frozen=True, eq=False)
class BuildMap:
    """
    Source files with their counts: those of a binary, an object file or a script. `series` are the
    builds that the counts come from, and are empty for code that never ran.

    `count` works out the lines, and leaves out a file that has no code. It raises ShmprofError for
    a damaged map. `symbols` gives the names of the functions. With `parses_text`, the language
    reads the text itself, and has its own way to exclude code. `prepare` is told of the texts
    before any `count`: in one call, for all the maps that share it. `touched` quickly gives the
    numbers of all the files that may have a count above zero. A map of one file may have
    `lines_run`, which takes any series of its builds and the text, and is a quicker way than a new
    map to the lines that have run. It may add lines that have no count.
    """

    series: Sequence[Series]
    releases: Sequence[Release]
    files: Sequence[SourceFile]
    count: Callable[[Texts], Mapping[int, FileCoverage]]
    symbols: Callable[[], Iterable[str]]
    parses_text: bool = False
    prepare: Callable[[list[bytes]], None] | None = None
    touched: Callable[[], Iterable[int]] | None = None
    lines_run: Callable[[Series, bytes | None], Iterable[int]] | None = None

    @functools.cached_property
    def since(self) -> float:
        """When its newest build first attached."""
        return max((one.since for one in self.series), default=0.0)

    @functools.cached_property
    def until(self) -> float:
        """When any of its builds last ran, or 0 if that is not known."""
        return max((one.until for one in self.series), default=0.0)

    def parts(self) -> Iterator["Part"]:
        return (Part(self, number, file) for number, file in enumerate(self.files))


class Part(NamedTuple):
    """One file of one map."""

    map: BuildMap
    number: int
    file: SourceFile


class Unmapped(NamedTuple):
    """A build whose counts have no map. With `is_expected`, it was not built to count lines."""

    series: Series
    error: ShmprofError
    is_expected: bool = False


def unhashed_files(paths: Sequence[str]) -> list[SourceFile]:
    """For a build that was linked without a map, so that nothing says what its text was."""
    return list(map(SourceFile, paths, project_names(paths)))
