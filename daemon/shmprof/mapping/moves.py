"""A tree of sources moves as a whole, so that one prefix of its paths is replaced by another."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from shmprof.protocol.packed_map import SourceFile

# A source tree has few files of one name, but for the likes of __init__.py and mod.rs.
MOST_CANDIDATES = 8


class Move(NamedTuple):
    old: str
    new: str

    @classmethod
    def between(cls, path: str, place: str) -> "Move":
        tail = next((one for one in tails(path) if f"/{place}".endswith(f"/{one}")), "")
        return cls(path.removesuffix(tail), place.removesuffix(tail))

    def apply(self, path: str) -> str:
        return self.new + path[len(self.old) :] if path.startswith(self.old) else path


class Option(NamedTuple):
    """With `is_whole`, the two paths agree in a whole name within a project."""

    move: Move
    is_whole: bool


def tails(path: str) -> Iterator[str]:
    """From the whole path to its last part."""
    parts = path.lstrip("/").split("/")
    return ("/".join(parts[cut:]) for cut in range(len(parts)))


def prefixes(path: str) -> Iterator[str]:
    return (path.removesuffix(tail) for tail in tails(path))


class Targets:
    """Paths that a file may move to, each with its name in its project, indexed by their tails."""

    def __init__(self, names: Mapping[str, str], basenames: Container[str]) -> None:
        self._names = names
        self._by_tail: defaultdict[str, list[str]] = defaultdict(list)
        for path in sorted(names):
            for tail in tails(path) if path.rpartition("/")[2] in basenames else ():
                self._by_tail[tail].append(path)

    def _option(self, file: SourceFile, path: str, tail: str) -> Option:
        is_whole = len(tail) >= min(len(file.name or file.path), len(self._names[path]))
        return Option(Move(file.path.removesuffix(tail), path.removesuffix(tail)), is_whole)

    def nearest(self, file: SourceFile) -> list[Option]:
        """All that share the longest tail with the file."""
        tail = next(filter(self._by_tail.__contains__, tails(file.path)), "")
        return [self._option(file, path, tail) for path in self._by_tail.get(tail, ())]

    def likeliest(self, file: SourceFile) -> Iterator[Option]:
        """A few, with the longest shared tails first."""
        seen: set[str] = set()
        for tail in tails(file.path):
            for path in self._by_tail.get(tail, ()):
                if len(seen) == MOST_CANDIDATES:
                    return
                if path not in seen:
                    seen.add(path)
                    yield self._option(file, path, tail)
