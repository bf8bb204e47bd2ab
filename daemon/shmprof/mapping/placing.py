"""Where each file of each build belongs, so that one file has one path however it was reached."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence

from shmprof.mapping.build_map import BuildMap, Part, Release
from shmprof.mapping.checkout import Checkout
from shmprof.mapping.conventions import Conventions
from shmprof.mapping.moves import Move
from shmprof.mapping.rules import PathRules
from shmprof.mapping.search import Search
from shmprof.mapping.trees import join_trees
from shmprof.system.texts import is_dependency


class Placing:
    """
    `places` has each part's path in the report. `ties` has the other places of the parts that fit
    several equally well. The maps are in order, the newest first.
    """

    def __init__(
        self,
        maps: Sequence[BuildMap],
        rules: PathRules,
        checkout: Checkout | None,
        conventions: Sequence[Conventions] = (),
    ) -> None:
        self.places: dict[Part, str] = {}
        self.ties: dict[Part, set[str]] = {}
        self._moves: dict[BuildMap, Move] = {}
        self._real_directory = functools.cache(os.path.realpath)
        parts = [part for one in maps for part in one.parts()]
        paths = {part.file.path for part in parts}
        mapped = {path: rules.map(path) for path in paths}
        for own in conventions:
            mapped |= {path: own.map(path) for path, new in mapped.items() if new == path}
        fixed = {path: new for path, new in mapped.items() if new != path or is_dependency(path)}
        inside = self._inside(paths - fixed.keys(), checkout) if checkout else {}
        self.places = {part: place for part in parts if (place := inside.get(part.file.path))}
        movable = [part for part in parts if part.file.path not in fixed]
        if checkout and (strays := [part for part in movable if part not in self.places]):
            self._search(strays, checkout, is_named=rules.root is not None)
        if len(self.places) < len(movable):
            self.places |= dict(join_trees(movable, self.places, self._moves))
        self.places = {part: self.places.get(part) or fixed[part.file.path] for part in parts}

        # Of the paths that lead to one file, the real one is taken if any build has used it.
        reals = {place: self._real(place) for place in sorted(set(self.places.values()))}
        chosen = {path: place for place, path in reals.items()}
        chosen |= {path: path for path in chosen if path in reals or path in paths}
        self.places = {part: chosen[reals[place]] for part, place in self.places.items()}

    def _real(self, path: str) -> str:
        directory, name = os.path.split(path)
        if os.path.islink(path):
            return os.path.realpath(path)
        return os.path.join(self._real_directory(directory), name)

    def _inside(self, paths: Iterable[str], checkout: Checkout) -> dict[str, str]:
        """Those that were built in the checkout itself."""
        names = {
            path: checkout.name_of(path) or checkout.name_of(self._real(path)) or ""
            for path in filter(os.path.isabs, paths)
        }
        return {
            path: checkout.path_of(name) for path, name in names.items() if name in checkout.names
        }

    def _search(self, strays: list[Part], checkout: Checkout, is_named: bool) -> None:
        search = Search({part.file for part in strays}, checkout, is_named)
        by_release: defaultdict[Release, list[Part]] = defaultdict(list)
        for part in strays:
            for release in part.map.releases:
                by_release[release].append(part)
        find = functools.cache(search.find)
        for parts in by_release.values():
            places, move = find(frozenset(part.file for part in parts))
            for part in parts:
                if move:
                    self._moves.setdefault(part.map, move)
                for place in places.get(part.file, ()):
                    if self.places.setdefault(part, place) != place:
                        self.ties.setdefault(part, set()).add(place)
