"""A Go program's manifest and map, checked and in arrays. See protocol/go-programs.txt."""

import functools

import numpy as np
from numpy.typing import NDArray

from shmprof.elf.go_record import NO_FILE
from shmprof.profile.arrays import Indices, Words
from shmprof.profile.series import Series
from shmprof.protocol.errors import MalformedError, VersionError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import Manifest, Rule
from shmprof.protocol.packed_map import PackedMap

BODY_VERSION = 1
COUNTERS = "counters"


def _table(code: Fields, name: str, width: int) -> NDArray[np.int64]:
    data = code.get(name, bytes)
    if len(data) % (4 * width):
        raise MalformedError(f"the table of {name} in its map ends within a row")
    return np.frombuffer(data, "<u4").astype(np.int64).reshape(-1, width)


class Code:
    """
    For each function it has a name, a `package`, a `label`, a `file`, a `line`, and the `first` of
    its blocks, which follow each other. `owners` has each block's function. A row of `blocks` has
    the five numbers of a text profile, and a row of `lines` a block and one of its lines.
    """

    def __init__(self, code: Fields, file_count: int) -> None:
        self.packages, self.labels = code.list_of("packages", str), code.list_of("labels", bytes)
        self.names = code.list_of("names", str)
        self.package, self.label, self.file, self.line, sizes = _table(code, "functions", 5).T
        self.blocks, self.lines = _table(code, "blocks", 5), _table(code, "lines", 2)
        has_file = self.file != NO_FILE
        if not (
            len(sizes) == len(self.names)
            and sizes.all()
            and sizes.sum() == len(self.blocks)
            and (np.diff(self.package) >= 0).all()
            and (self.package < len(self.packages)).all()
            and (self.label < len(self.labels)).all()
            and (self.file[has_file] < file_count).all()
            and (self.lines[:, 0] < len(self.blocks)).all()
        ):
            raise MalformedError("the tables of its map do not fit each other")
        numbers = np.concatenate([self.line[has_file], self.lines[:, 1]])
        if ((numbers < 1) | (numbers >> 31 != 0)).any() or any(
            b"\n" in label or b"\r" in label for label in self.labels
        ):
            raise MalformedError("its map has a line or a name that no file can have")
        self.first = np.cumsum(sizes) - sizes
        self.owners: Indices = np.repeat(np.arange(len(sizes)), sizes)


class Map:
    """It decodes each part when that is first needed."""

    def __init__(self, data: bytes) -> None:
        self.data, self._packed = data, PackedMap(data)
        self.files = self._packed.files()

    @functools.cached_property
    def code(self) -> Code:
        return Code(self._packed.code(), len(self.files))


class Module:
    def __init__(self, manifest: Manifest) -> None:
        body, self._layout = Fields.unpack(manifest.body()), manifest.layout
        if not 1 <= (version := body.get("version", int)) <= BODY_VERSION:
            raise VersionError("a Go program's manifest", version, BODY_VERSION)
        if self._layout.rules != {COUNTERS: Rule.SUM}:
            raise MalformedError("it has other segments than a Go program's")
        self._starts, self.map = body.get("starts", bytes), Map(body.get("map", bytes))

    @functools.cached_property
    def words(self) -> Indices:
        """The word of each block. A package's are side by side, with padding between packages."""
        code = self.map.code
        if len(self._starts) != 8 * len(code.packages):
            raise MalformedError("its map has other packages than its manifest")
        starts = np.minimum(np.frombuffer(self._starts, "<u8"), self._layout.words).astype(np.int64)
        packages = code.package[code.owners]
        within = np.arange(len(packages)) - np.searchsorted(packages, packages)
        words: Indices = starts[packages] + within
        if (np.diff(words) <= 0).any() or (words >= self._layout.words).any():
            raise MalformedError("its map has counters that its manifest lacks")
        return words

    def counts(self, series: Series) -> Words:
        """By block."""
        return series.segments[COUNTERS][self.words]

    def owners(self) -> dict[str, Indices]:
        owners = np.full(self._layout.words, -1)
        owners[self.words] = self.map.code.owners
        return {COUNTERS: owners}
