"""Which version of each source file a report is about, and where its text is."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from shmprof.mapping.build_map import BuildMap, Part, Release
from shmprof.mapping.checkout import Checkout
from shmprof.mapping.conventions import Conventions
from shmprof.mapping.placing import Placing
from shmprof.mapping.rules import PathFilter, PathRules
from shmprof.mapping.texts import as_compiled, is_listed, read_source, walk_sources
from shmprof.protocol.packed_map import SourceFile
from shmprof.system.texts import is_dependency


@dataclass(frozen=True)
class Choice:
    """
    `parts` are all that builds have at one path, and the first has the chosen version. `present` is
    the text that the checkout or the disk has there, and `is_present` says that it is that version.
    """

    path: str
    parts: list[Part]
    present: bytes | None
    is_present: bool

    @property
    def file(self) -> SourceFile:
        return self.parts[0].file


class Selection:
    """
    `choices` has the files of the report. `aside` has those that only superseded releases have, and
    `unmatched` those of which no build has the version that --revision asks for.

    A release is superseded if it disagrees about a file with a better one of its program. A release
    is better if it ran, then if it fits the checkout, and then if it is newer.
    """

    def __init__(
        self, maps: Iterable[BuildMap], rules: PathRules, conventions: Sequence[Conventions] = ()
    ) -> None:
        self.rules, self.filter = rules, PathFilter(rules, conventions)
        self.checkout = Checkout.find(rules.root, rules.revision)
        self.maps = sorted(maps, key=lambda one: -one.since)
        placing = Placing(self.maps, rules, self.checkout, conventions)
        self.places, self.ties = placing.places, placing.ties
        for own in conventions:
            own.survey(self.places)
        keeps = functools.cache(self.filter.keeps)
        by_place: defaultdict[str, list[Part]] = defaultdict(list)
        for part, place in self.places.items():
            if keeps(place, part.file.path):
                by_place[place].append(part)
        present = self.read(by_place)
        self._fits = {
            (place, file): as_compiled(present[place], file.digest) is not None
            for place, parts in by_place.items()
            for file in {part.file for part in parts if part.file.digest}
        }
        self._current: set[Release] = set()
        self._redeployed: dict[Release, float] = {}
        self._judge_releases(present)

        self.choices: list[Choice] = []
        self.aside: list[Choice] = []
        self.unmatched: list[Choice] = []
        for place, parts in sorted(by_place.items()):
            parts.sort(key=functools.partial(self._rank, place))
            file, text = parts[0].file, present[place]
            is_present = self._fits.get((place, file), text is not None and not file.is_edited)
            choice = Choice(place, parts, text, is_present)
            self._list_of(choice).append(choice)

    def is_current(self, one: BuildMap) -> bool:
        return not self._current.isdisjoint(one.releases)

    def _rank(self, place: str, part: Part) -> tuple[bool, ...]:
        fits = self._fits.get((place, part.file))
        return not part.map.series, not fits, not self.is_current(part.map)

    def _is_deleted(self, one: BuildMap) -> bool:
        """For a file that is gone: whether it last ran before a deploy over the same directory."""
        return all(one.until < self._redeployed.get(own, 0) for own in one.releases)

    def _list_of(self, choice: Choice) -> list[Choice]:
        if choice.is_present:
            return self.choices
        maps = [part.map for part in choice.parts if self.is_current(part.map)]
        if not maps or (choice.present is None and all(map(self._is_deleted, maps))):
            return self.aside
        checkout = self.checkout
        if checkout and checkout.revision and (name := checkout.name_of(choice.path)):
            if name in checkout.names:
                return self.unmatched
            if choice.file.digest in checkout.in_history([(name, choice.file.digest)]):
                return self.aside  # the project had it at another time
        return self.choices

    def _judge_releases(self, present: dict[str, bytes | None]) -> None:
        # For each release and place, when each version last ran.
        versions: defaultdict[Release, defaultdict[str, dict[object, float]]] = defaultdict(
            lambda: defaultdict(dict)
        )
        fitting: defaultdict[Release, dict[str, bytes]] = defaultdict(dict)
        is_foreign = functools.cache(is_dependency)
        for (one, _, file), place in self.places.items():
            for release in () if is_foreign(file.path) else one.releases:
                versions[release][place][file.digest or one] = one.until
                if (place, file) in self._fits and present[place] is not None:
                    digest = file.digest if self._fits[place, file] else b""
                    fitting[release][place] = fitting[release].get(place) or digest

        ran = {release for one in self.maps if one.series for release in one.releases}
        self._current = {release for one in self.maps for release in one.releases} - versions.keys()
        best: defaultdict[str, dict[str, dict[object, float]]] = defaultdict(dict)
        for release in sorted(versions, key=lambda r: (r not in ran, not all(fitting[r].values()))):
            ours, theirs = versions[release], best[release.program]
            if any(
                ours[place].keys().isdisjoint(theirs[place]) for place in ours if place in theirs
            ):
                continue
            self._current.add(release)
            theirs |= {place: own for place, own in ours.items() if place not in theirs}
            self._redeployed[release] = _last_deploy(ours, fitting[release])

    def read(self, paths: Iterable[str]) -> dict[str, bytes | None]:
        """The text at each path: that of the revision, if there is one and the path is in it."""
        checkout, paths = self.checkout, list(paths)
        if not checkout or checkout.revision is None:
            return {path: read_source(path) for path in paths}
        names = {path: checkout.name_of(path) for path in paths}
        texts = checkout.read(filter(None, names.values()))
        return {path: texts[name] if name else read_source(path) for path, name in names.items()}

    def files_below(self, top: str) -> Iterator[str]:
        """The files at or under a path, from the same place that `read` takes them."""
        checkout = self.checkout
        if checkout and checkout.revision and checkout.name_of(top + "/") is not None:
            for path in map(checkout.path_of, checkout.names):
                is_below = (path + "/").startswith(top + "/")
                if is_below and all(map(is_listed, path[len(top) :].split("/"))):
                    yield path
        else:
            yield from [top] if os.path.isfile(top) else walk_sources(top)

    def unbuilt(self) -> Iterator[str]:
        """The checkout's files that no build has, if it is the checkout of any build."""
        checkout, built = self.checkout, set(self.places.values())
        if checkout and any(map(checkout.name_of, built)):
            yield from (path for path in map(checkout.path_of, checkout.names) if path not in built)

    def find_texts(self, wanted: Sequence[tuple[Choice, SourceFile]]) -> list[bytes | None]:
        """The text that each version was compiled from, or None if it is nowhere."""
        texts = [self._on_disk(choice, file) for choice, file in wanted]
        if not self.checkout:
            return texts
        past = self.checkout.in_history(
            (self.checkout.name_of(choice.path) or file.name, file.digest)
            for (choice, file), text in zip(wanted, texts, strict=True)
            if text is None and file.digest and file.name
        )
        return [
            past.get(file.digest) if text is None else text
            for (_, file), text in zip(wanted, texts, strict=True)
        ]

    def _on_disk(self, choice: Choice, file: SourceFile) -> bytes | None:
        """With no digest, whatever is at the path has to do for the chosen version."""
        if self._fits.get((choice.path, file)) or (choice.is_present and file == choice.file):
            return choice.present
        paths = {choice.path, *(part.file.path for part in choice.parts)} if file.digest else ()
        found = (as_compiled(read_source(path), file.digest) for path in paths)
        return next((text for text in found if text is not None), None)


def _last_deploy(versions: dict[str, dict[object, float]], present: dict[str, bytes]) -> float:
    """
    A script's release is its directory, so a deploy there shows as a second version of a file. This
    is a time between the last run of the replaced version and that of the present one, or else 0.
    """
    times = [0.0]
    for place, digest in present.items():
        ends = versions[place]
        if digest and len(ends) > 1:
            before = max(end for version, end in ends.items() if version != digest)
            times += [(before + ends[digest]) / 2] * (before < ends[digest])
    return max(times)
