"""Which windows a line ran in."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from shmprof.languages.table import by_language
from shmprof.mapping.build_map import BuildMap
from shmprof.mapping.finder import Finder
from shmprof.mapping.rules import PathRules
from shmprof.mapping.selection import Selection
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError

FILE_AND_LINE = re.compile(r"(.+):(\d{1,9})", re.DOTALL)


class LineSearch:
    """
    For `FILE:LINE`, where FILE is the end of a path. The line is that of the version that a report
    would show, so windows that ran another text are not searched.
    """

    def __init__(self, place: str, every: Snapshot, binaries: Sequence[str]) -> None:
        """`every` has a series of each build that any window has."""
        found = FILE_AND_LINE.fullmatch(place)
        assert found
        self._place, self._line, self._finder = place, int(found[2]), Finder(binaries)
        selection = Selection(self._maps(every), PathRules(include=[found[1]]))
        choices = selection.choices
        texts = selection.find_texts([(one, one.file) for one in choices])
        self._wanted = {
            part.file: (choice.path, text)
            for choice, text in zip(choices, texts, strict=True)
            for part in choice.parts
            if part.file.digest == choice.file.digest
        }
        self._has_several = len(choices) > 1
        parts = [part for choice in choices for part in choice.parts]
        own = (part for part in parts if part.file in self._wanted)
        self._builds = {series.layout.build for part in own for series in part.map.series}
        self.notes = [f"windows that ran another text of {found[1]} are not searched"] * any(
            part.file not in self._wanted for part in parts
        )
        self.notes += [
            f"{one.path} has changed since it ran"
            for one in choices
            if one.present and not one.is_present
        ]
        if not self._count(every):
            raise ShmprofError(
                f"no window has code at {place}",
                "Give a line that has a count in `shmprof report --html`.",
            )

    def _maps(self, snapshot: Snapshot) -> Iterator[BuildMap]:
        for _, language in by_language(snapshot, self._finder):
            yield from (one for one in language.maps() if isinstance(one, BuildMap))

    def _count(self, snapshot: Snapshot) -> Counter[str]:
        series = tuple(one for one in snapshot.series if one.layout.build in self._builds)
        counts = Counter[str]()
        for one in self._maps(replace(snapshot, series=series)):
            own = {
                part.number: self._wanted[part.file]
                for part in one.parts()
                if part.file in self._wanted
            }
            texts = {number: text for number, (_, text) in own.items()}
            for number, file in one.count(texts).items() if own else ():
                if number in own and self._line in file.lines:
                    name = f"{own[number][0]}:{self._line}" if self._has_several else self._place
                    counts[name] += file.lines[self._line]
        return counts

    def counts_in(self, window: Snapshot) -> Counter[str]:
        counted = tuple(one for one in window.series if one.has_counted)
        return +self._count(replace(window, series=counted))
