"""
The formats of manifest that this release reads. A new language adds one entry.

Commands read this table as they start, so it imports a language only when that is needed.
"""

import enum
import importlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from shmprof.languages.base import Language
    from shmprof.mapping.finder import Finder
    from shmprof.profile.series import Series
    from shmprof.profile.snapshot import Snapshot


class Shape(enum.Enum):
    """What a format of export is made of, which decides the options that apply to it."""

    COUNTS = enum.auto()  # one file that names no source file
    TREE = enum.auto()  # several files, to whose own paths the filters apply
    SOURCES = enum.auto()  # one file with the counts of one version of each source file
    LINES = enum.auto()  # the same, made from a Coverage, for every language


class Entry(NamedTuple):
    """
    `package` has a module `reader` with a Language called `Reader`. `syntax` is a module with a
    Syntax called `Text`. `native` is the format of export that holds all that it counts, and has
    that `shape`. A stock program writes files with that `suffix` and `magic` number. `check` is the
    word that scripts know the doctor's finding on its map by. Unless it `counts_code`, it counts a
    program's own figures. With `is_script`, each source file is a build. With `has_minimum`,
    a project's settings for its stock tool can name the least total that passes.
    """

    package: str
    syntax: str = ""
    native: str = ""
    shape: Shape = Shape.SOURCES
    suffix: str = ""
    magic: bytes = b""
    check: str = "map"
    counts_code: bool = True
    is_script: bool = False
    has_minimum: bool = False

    def load(self) -> "type[Language]":
        reader: type[Language] = importlib.import_module(f"{self.package}.reader").Reader
        return reader


NAMED = "metric"
LANGUAGES = {
    "llvm": Entry(
        "shmprof.languages.llvm",
        "shmprof.languages.brace_text",
        "profdata",
        Shape.COUNTS,
        suffix=".profraw",
        magic=b"\x81rforpl\xff",
        check="llvm-cov",
    ),
    "gcov": Entry(
        "shmprof.languages.gcov",
        "shmprof.languages.brace_text",
        "gcda",
        Shape.TREE,
        suffix=".gcda",
        magic=b"adcg",
        check="gcov",
    ),
    "python": Entry(
        "shmprof.languages.python",
        "shmprof.languages.python.text",
        "coveragepy",
        is_script=True,
        has_minimum=True,
    ),
    "go": Entry("shmprof.languages.go", "shmprof.languages.go.text", "coverprofile"),
    NAMED: Entry("shmprof.languages.metrics", "", "prometheus", Shape.COUNTS, counts_code=False),
}


def export_formats() -> dict[str, Shape]:
    own = {entry.native: entry.shape for entry in LANGUAGES.values() if entry.native}
    return {"lcov": Shape.LINES, "cobertura": Shape.LINES, **own}


def writers_of(kind: str) -> list[str]:
    """The modules of the languages that write this format of export."""
    return [f"{entry.package}.reader" for entry in LANGUAGES.values() if entry.native == kind]


def counts_code(series: "Series") -> bool:
    entry = LANGUAGES.get(series.layout.format)
    return not entry or entry.counts_code


def by_language(
    snapshot: "Snapshot", finder: "Finder"
) -> "Iterator[tuple[Entry | None, Language]]":
    """A reader for each format that the snapshot has."""
    from shmprof.languages.unknown import Unknown

    for name in dict.fromkeys(series.layout.format for series in snapshot.series):
        own = tuple(series for series in snapshot.series if series.layout.format == name)
        entry = LANGUAGES.get(name)
        yield entry, (entry.load() if entry else Unknown)(replace(snapshot, series=own), finder)
