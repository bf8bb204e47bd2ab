"""Joining the trees that one project was built in, where the checkout has not done that."""

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from shmprof.mapping.build_map import BuildMap, Part, unnumbered
from shmprof.mapping.demangling import base_name
from shmprof.mapping.moves import MOST_CANDIDATES, Move, Targets
from shmprof.protocol.packed_map import SourceFile


@dataclass(eq=False)
class _Tree:
    """
    The files that were built under `top`, and the maps that have them. `move` takes most of them
    into the checkout. `places` has those that are placed so far, and `free` has the others.
    """

    top: str
    move: Move | None
    files: dict[str, dict[SourceFile, None]] = field(default_factory=dict)
    maps: dict[BuildMap, None] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    free: list[Part] = field(default_factory=list)

    @functools.cached_property
    def programs(self) -> set[str]:
        return {release.program for one in self.maps for release in one.releases}

    @functools.cached_property
    def names(self) -> set[str]:
        return {unnumbered(series.source.name) for one in self.maps for series in one.series}

    @functools.cached_property
    def functions(self) -> set[str]:
        """Those that can tell programs apart, which `main` cannot."""
        return {base_name(symbol) for one in self.maps for symbol in one.symbols()} - {"main"}

    @functools.cached_property
    def basenames(self) -> set[str]:
        return set(map(os.path.basename, self.files))

    def digests(self, path: str) -> set[bytes]:
        return {file.digest for file in self.files[path]} - {b""}

    def place_of(self, path: str) -> str:
        return self.places.get(path) or (self.move.apply(path) if self.move else path)

    def likeness(self, other: "_Tree") -> float:
        """
        Above 0 for releases of one program. Programs that ran under different names are different,
        however much they share.
        """
        has_other_names = self.names and other.names and self.names.isdisjoint(other.names)
        if has_other_names or self.programs.isdisjoint(other.programs):
            return 0
        smaller, larger = sorted((len(self.functions), len(other.functions)))
        common = len(self.functions & other.functions)
        is_alike = 2 * common > smaller and 3 * common > larger
        return (1 + common) / (1 + larger) if is_alike or self.top == other.top else 0

    def moving_to(self, other: "_Tree") -> dict[str, str]:
        """
        A release of the same program moves as a whole. Otherwise only the files that both trees
        have move, and only if none of those differs.
        """
        names = {path: next(iter(versions)).name for path, versions in other.files.items()}
        targets, shared = Targets(names, self.basenames), defaultdict[Move, list[str]](list)
        for path, versions in self.files.items():
            for move, is_whole in targets.likeliest(next(iter(versions))):
                shared[move] += [path] * is_whole
        move = max(shared, key=lambda move: len(shared[move]), default=Move("", ""))
        paths: Iterable[str] = shared[move]
        if paths and self.likeness(other):
            paths = (path for path in self.files if path.startswith(move.old))
        elif not all(self.digests(path) & other.digests(move.apply(path)) for path in paths):
            return {}
        return {path: other.place_of(move.apply(path)) for path in paths}


def join_trees(
    parts: Sequence[Part], places: Mapping[Part, str], moves: Mapping[BuildMap, Move]
) -> Iterator[tuple[Part, str]]:
    """
    A place for each of the parts that has none. The files of one project take those of a tree of it
    that is in the checkout, or else of its newest tree. The parts are in order, the newest first.
    """
    trees: dict[tuple[str, Move | None], _Tree] = {}
    for part in parts:
        file = part.file
        key = file.path.removesuffix(file.name), moves.get(part.map)
        tree = trees.get(key) or trees.setdefault(key, _Tree(*key))
        tree.files.setdefault(file.path, {})[file] = tree.maps[part.map] = None
        if part in places:
            tree.places.setdefault(file.path, places[part])
        else:
            tree.free.append(part)

    holders: defaultdict[str, list[_Tree]] = defaultdict(list)
    by_top: defaultdict[str, list[_Tree]] = defaultdict(list)
    for tree in sorted(trees.values(), key=lambda one: (bool(one.free), not one.move)):
        if tree.free:
            counts = Counter(one for name in sorted(tree.basenames) for one in holders[name][-4:])
            rivals = [*by_top[tree.top], *(one for one, _ in counts.most_common(MOST_CANDIDATES))]
            for other in sorted(dict.fromkeys(rivals), key=tree.likeness, reverse=True):
                tree.places = tree.moving_to(other) | tree.places
        for part in tree.free:
            yield part, tree.places.setdefault(part.file.path, part.file.path)
        by_top[tree.top].append(tree)
        for name in tree.basenames:
            holders[name].append(tree)
