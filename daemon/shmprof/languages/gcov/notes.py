"""
Finding an object's flow graphs. They are in the map of a build that has it, or else in its .gcno
file, where it was built or among those that the user names.
"""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from shmprof.elf.gcc_map import SUFFIX, beside_object, gcc_code, read_notes
from shmprof.elf.record import read_maps
from shmprof.languages.gcov.graphs import Graphs
from shmprof.languages.gcov.kinds import ARCS
from shmprof.languages.gcov.module import FORMAT, packed_map_of
from shmprof.languages.gcov.objects import IDENT, Object
from shmprof.mapping.build_map import unhashed_files
from shmprof.mapping.finder import Finder
from shmprof.profile.arrays import Indices
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.packed_map import PackedMap

REMEDY = (
    "Name the directory with that build's .gcno files with --binary. "
    "GCC writes them with --coverage or -ftest-coverage."
)

ByName = Mapping[str, list[Graphs]]


class NoNotesError(ShmprofError):
    """Neither a map nor a file has an object's graphs."""


class Notes(NamedTuple):
    """`places` says which of the graphs belongs to each function of the object that is present."""

    graphs: Graphs
    places: Indices


@functools.lru_cache(maxsize=4)  # for a reader that counts one program again and again
def graphs_in(data: bytes) -> ByName:
    """Those of a build's map, by the names of their .gcno files."""
    by_name = defaultdict(list)
    if data:
        packed = PackedMap(data)
        files = packed.files()
        for graphs in (Graphs(record, files) for record in packed.code().records("objects")):
            by_name[graphs.name].append(graphs)
    return by_name


def read_gcno(path: str) -> Graphs:
    """`top` asks for the same files again and again."""
    status = os.stat(path)
    return _read_gcno(path, (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns))


@functools.lru_cache(maxsize=4096)
def _read_gcno(path: str, version: object) -> Graphs:
    paths, code = gcc_code([read_notes(path)])
    return Graphs(Fields(code["objects"][0]), unhashed_files(paths), path)


class NotesFinder:
    """Keeps the maps that it has decoded, and knows which graphs it has given out."""

    def __init__(self, finder: Finder, manifests: Mapping[str, Manifest]) -> None:
        self._finder = finder
        self._manifests = {
            key: one for key, one in manifests.items() if one.layout.format == FORMAT
        }
        self._maps: dict[str, ByName | ShmprofError] = {}
        self._used: set[tuple[object, ...]] = set()

    def find(self, one: Object, build: str = "") -> Notes:
        """`build` is the one that the counts come from. A damaged map there is an error."""
        expected = beside_object(one.path)
        if isinstance(own := self._map_of(build), ShmprofError):
            raise own
        problem = f"{expected} is missing"
        for graphs in self._candidates(own, expected):
            if isinstance(graphs, str):
                problem = graphs
            elif (places := _match(one, graphs)) is not None:
                self._used.add(graphs.identity)
                return Notes(graphs, places)
            elif graphs.path:
                problem = f"{graphs.path} is from another compilation than the one that ran"
        raise NoNotesError(problem, REMEDY)

    def is_on_disk(self, one: Object) -> bool:
        """Whether its .gcno file is where the compiler or the user has put it."""
        found = self._files(beside_object(one.path))
        return any(not isinstance(own, str) and _match(one, own) is not None for own in found)

    def _map_of(self, build: str) -> ByName | ShmprofError:
        if build in self._manifests and build not in self._maps:
            try:
                self._maps[build] = graphs_in(packed_map_of(self._manifests[build]))
            except ShmprofError as error:
                self._maps[build] = error
        return self._maps.get(build, {})

    @functools.cached_property
    def _given_maps(self) -> dict[str, ByName]:
        return {one.path: graphs_in(read_maps(one)[1]) for one in self._finder.all_binaries()}

    @functools.cached_property
    def _other_maps(self) -> ByName:
        by_name: defaultdict[str, list[Graphs]] = defaultdict(list)
        for found in (*map(self._map_of, self._manifests), *self._given_maps.values()):
            for name, graphs in () if isinstance(found, ShmprofError) else found.items():
                by_name[name] += graphs
        return by_name

    @functools.cached_property
    def _given_files(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for path in (path for paths in self._finder.files.values() for path in paths):
            if path.endswith(SUFFIX) and os.path.isfile(path):
                by_name[os.path.basename(path)].append(path)
        return by_name

    def _candidates(self, own: ByName, expected: str) -> Iterator[Graphs | str]:
        def is_elsewhere(graphs: Graphs) -> bool:
            return not os.path.normpath(expected).endswith(graphs.place)

        name = os.path.basename(expected)
        yield from sorted(own.get(name, ()), key=is_elsewhere)
        yield from sorted(self._other_maps.get(name, ()), key=is_elsewhere)
        yield from self._files(expected)

    def _files(self, expected: str) -> Iterator[Graphs | str]:
        """
        A text says why a file cannot be read. A stock file can lie under a GCOV_PREFIX, so every
        tail of its path is tried.
        """
        name, parts = os.path.basename(expected), expected.split("/")
        tails = ("/".join(["", *parts[cut:]]) for cut in range(2, len(parts) - 1))
        for path in filter(os.path.isfile, [*self._given_files.get(name, ()), expected, *tails]):
            try:
                yield read_gcno(path)
            except (OSError, MalformedError) as error:
                reason = error.strerror if isinstance(error, OSError) else error.cause
                yield f"{path} cannot be read: {reason}"

    def never_run(self) -> Iterator[tuple[str, Graphs]]:
        """The given graphs that `find` had no use for, each with its file. Copies count once."""
        given = [
            (path, graphs)
            for path, found in self._given_maps.items()
            for namesakes in found.values()
            for graphs in namesakes
        ]
        for path in (path for paths in self._given_files.values() for path in paths):
            try:
                given.append((path, read_gcno(path)))
            except MalformedError as error:
                raise ShmprofError(
                    f"cannot read {path}: {error.cause}", error.remedy or "Build it again."
                ) from error
        for path, graphs in given:
            if graphs.identity not in self._used:
                self._used.add(graphs.identity)
                yield path, graphs


def _match(one: Object, graphs: Graphs) -> Indices | None:
    noted = graphs.identities
    wanted = one.functions[one.present, IDENT:].ravel().view(noted.dtype)
    if (one.version, one.stamp) != (graphs.version, graphs.stamp) or len(wanted) > len(noted):
        return None
    order = np.argsort(noted)
    places = order.take(np.searchsorted(noted[order], wanted), mode="clip")
    if (noted[places] != wanted).any() or (np.bincount(places) > 1).any():
        return None
    counters = graphs.table["counters"][places]
    fits = ARCS not in one.lengths or np.array_equal(counters, one.lengths[ARCS][one.present])
    return places if fits else None
