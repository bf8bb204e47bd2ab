"""Finding an object's .gcno: where it was built, or among those the user names."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shmprof.formats.gcov.gcno import Graphs, read_gcno
from shmprof.formats.gcov.kinds import ARCS
from shmprof.formats.gcov.objects import IDENT, Object
from shmprof.profile.arrays import Indices
from shmprof.protocol.errors import MalformedError, ShmprofError

SUFFIX = ".gcno"
REMEDY = (
    "Name the directory with that build's .gcno files with --binary. "
    "GCC writes them with --coverage or -ftest-coverage."
)


class Notes(NamedTuple):
    """`places` says which of the graphs belongs to each function of the object that is present."""

    graphs: Graphs
    places: Indices


class NotesFinder:
    def __init__(self, given: Sequence[str]) -> None:
        self._given: dict[str, list[str]] = {}
        for path in (path for top in given for path in notes_under(top)):
            self._given.setdefault(os.path.basename(path), []).append(path)
        self._used: set[tuple[str, int, int]] = set()

    def find(self, one: Object) -> Notes:
        expected = beside_object(one.path)
        problem = f"{expected} is missing"
        for path in filter(os.path.isfile, self._candidates(expected)):
            try:
                graphs = read_gcno(path)
            except (OSError, MalformedError) as error:
                reason = error.strerror if isinstance(error, OSError) else error.cause
                problem = f"{path} cannot be read: {reason}"
                continue
            if (places := _match(one, graphs)) is not None:
                self._used.add(_identity(graphs))
                return Notes(graphs, places)
            problem = f"{path} is from another compilation than the one that ran"
        raise ShmprofError(problem, REMEDY)

    def _candidates(self, expected: str) -> Iterator[str]:
        """A stock file can lie under a GCOV_PREFIX, so every tail of its path is tried."""
        yield from self._given.get(os.path.basename(expected), [])
        parts = expected.split("/")
        yield expected
        yield from ("/".join(["", *parts[cut:]]) for cut in range(2, len(parts) - 1))

    def never_run(self) -> Iterator[Graphs]:
        """The given files that `find` had no use for. Copies count once."""
        for path in (path for paths in self._given.values() for path in paths):
            try:
                graphs = read_gcno(path)
            except MalformedError as error:
                raise ShmprofError(
                    f"cannot read {path}: {error.cause}", error.remedy or "Build it again."
                ) from error
            if _identity(graphs) not in self._used:
                self._used.add(_identity(graphs))
                yield graphs


def notes_under(path: str) -> list[str]:
    found = [os.path.join(top, name) for top, _, names in os.walk(path) for name in names]
    return sorted(name for name in [path, *found] if name.endswith(SUFFIX) and os.path.isfile(name))


def _identity(graphs: Graphs) -> tuple[str, int, int]:
    """With -frandom-seed stamps are equal, and so can be the records of different sources."""
    return os.path.basename(graphs.path), graphs.stamp, hash((graphs.directory, graphs.records))


def beside_object(gcda: str) -> str:
    """With -fprofile-dir, the name is the object's whole path, with # for / and ^ for `..`."""
    name = os.path.basename(gcda)
    if name.startswith("#"):
        gcda = "/".join(".." if part == "^" else part for part in name.split("#"))
    return os.path.splitext(gcda)[0] + SUFFIX


def _match(one: Object, graphs: Graphs) -> Indices | None:
    noted = graphs.table["identity"]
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
