"""What the user says about the source files of a report."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from glob import escape
from typing import Self, TypeVar

from shmprof.mapping.conventions import Conventions
from shmprof.mapping.remarks import Caution, Remarks
from shmprof.protocol.errors import ShmprofError
from shmprof.system.texts import is_dependency

T = TypeVar("T")


class ProjectGlob(str):
    """A glob from a project's settings. It starts at any directory in the project."""

    setting: str

    def __new__(cls, root: str, setting: str) -> Self:
        self = super().__new__(cls, os.path.join(escape(root), "**", os.path.normpath(setting)))
        self.setting = setting
        return self


@dataclass(frozen=True)
class PathRules:
    """
    Paths are mapped first, by the first prefix that fits, and the globs see the result. `root` is
    the checkout, by default the git tree around the current directory, and `revision` is a commit
    in it. With `all_releases`, an unchanged function also gets the counts of other versions of its
    file. `markers` says whether to heed exclusion markers in the text, and None means yes.

    With `conventions`, the project's settings for each language's stock tool choose and move files
    too. With `lists_all`, even then the files that never ran are sought wherever they may be, and
    not only where that tool would look.
    """

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    path_map: Sequence[tuple[str, str]] = ()
    root: str | None = None
    revision: str | None = None
    all_releases: bool = False
    markers: bool | None = None
    conventions: bool = False
    lists_all: bool = False

    def select(self, files: Mapping[str, T], remarks: Remarks) -> list[tuple[str, T]]:
        """Those that the rules keep, each with its new path."""
        chosen = PathFilter(self)
        mapped = ((self.map(path), path, file) for path, file in files.items())
        kept = [(path, file) for path, recorded, file in mapped if chosen.keeps(path, recorded)]
        if not kept:
            raise none_left([self.map(path) for path in files])
        remarks.notes += chosen.cautions()
        return kept

    def keeps(self, recorded: str) -> bool:
        return PathFilter(self).keeps(self.map(recorded), recorded)

    def map(self, path: str) -> str:
        for old, new in self.path_map:
            if _starts(path, old):
                return os.path.normpath(os.path.join(new, path[len(old.rstrip("/")) + 1 :]))
        return path


def _starts(path: str, prefix: str) -> bool:
    return (path + "/").startswith(prefix.rstrip("/") + "/")


def none_left(paths: Sequence[str]) -> ShmprofError:
    example = f", such as {min(paths)}" if paths else ""
    return ShmprofError(
        f"the filters leave none of the {len(paths)} files{example}",
        "Change --include or --exclude.",
    )


class PathFilter:
    """Applies the rules' globs, and remembers which have matched nothing."""

    def __init__(self, rules: PathRules, conventions: Sequence[Conventions] = ()) -> None:
        self._rules, self._conventions = rules, conventions
        self._patterns = {glob: _compile(glob) for glob in (*rules.include, *rules.exclude)}
        self._matched: set[str] = set()
        self._mapped: set[str] = set()

    def keeps(self, path: str, recorded: str) -> bool:
        """An absolute glob may also fit a file where it was before it was found by content."""
        rules, matched = self._rules, set()
        self._mapped.update(old for old, _ in rules.path_map if _starts(recorded, old))
        for glob, pattern in self._patterns.items():
            if pattern.match(path) or (glob[:1] == "/" and pattern.match(rules.map(recorded))):
                matched.add(glob)
        self._matched |= matched
        including = [glob for glob in rules.include if glob in matched]
        if is_dependency(recorded):  # cargo's home may be inside the project
            is_in = not all(isinstance(glob, ProjectGlob) for glob in including)
        else:
            is_in = bool(including or not rules.include)
        is_in = is_in and matched.isdisjoint(rules.exclude)
        return is_in and all(one.keeps(path, recorded) for one in self._conventions)

    def may_keep_below(self, recorded: str) -> bool:
        """Whether a directory is not excluded as a whole."""
        below = os.path.join(self._rules.map(recorded), "")
        matched = {glob for glob in self._rules.exclude if self._patterns[glob].match(below)}
        self._matched |= matched
        return not matched

    def cautions(self, unbuilt: Callable[[], Iterable[str]] = tuple) -> Iterator[Caution]:
        """`unbuilt` gives the project's other files, which a report on a change may exclude."""
        rules = self._rules
        for glob in set(rules.exclude) - self._matched:
            self._matched.update([glob] * any(map(self._patterns[glob].match, unbuilt())))
        for option, globs in (("include", rules.include), ("exclude", rules.exclude)):
            for glob in globs:
                if glob not in self._matched:
                    name = f"--{option} {glob}"
                    if isinstance(glob, ProjectGlob):
                        name = f'the setting {option} = "{glob.setting}"'
                    yield Caution(f"{name} matches no source file")
        for old, new in rules.path_map:
            if old not in self._mapped:
                yield Caution(f"--path-map {old}={new} matches no recorded path")


def _compile(given: str) -> re.Pattern[str]:
    """
    A relative glob may start at any directory, and a directory covers all that is in it. The first
    `/**/` also stands for a single slash.
    """
    glob = os.path.normpath(given)
    starts = [glob, glob.replace("/**/", "/", 1)]
    starts += [] if os.path.isabs(glob) else [f"*/{start}" for start in starts]
    spellings = {start + end for start in starts for end in ("", "/*")}
    return re.compile("|".join(map(fnmatch.translate, sorted(spellings))))
