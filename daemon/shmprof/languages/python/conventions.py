"""
A project's settings for coverage.py, applied to counts that have been recorded.

A process may have attached with no knowledge of them, so they all apply here, when reading. Only
`source` and `[run] include` give way to a process that was told what to measure.
"""

import os
import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping

from coverage.files import GlobMatcher, PathAliases, isabs_anywhere
from coverage.results import display_covered, should_fail_under

from shmprof.languages.python.project import WITHOUT, Project
from shmprof.mapping.build_map import Part
from shmprof.mapping.conventions import Conventions, StockTotal
from shmprof.mapping.remarks import Caution, some_of
from shmprof.mapping.rules import PathRules, ProjectGlob
from shmprof.mapping.totals import Share, Summary
from shmprof.protocol.errors import ShmprofError
from shmprof.system.texts import is_within

_PACKAGE = "__init__.py"
# coverage.py takes a file with any other name for one that an editor has left behind.
_MODULE_NAME = re.compile(r"[^.#~!$@%^&*()+=,]+\.py")
_INSTALLED = re.compile(r"-packages/(\w+)/")


class ProjectConventions(Conventions):
    """
    `ran` has the recorded paths of the Python files. `chosen` has those of the processes that were
    told what to measure, and is None if there was no such process. After the survey, `tops` has the
    places that `source` names, for the other processes.
    """

    def __init__(
        self,
        project: Project,
        rules: PathRules,
        ran: Collection[str],
        chosen: Collection[str] | None,
    ) -> None:
        self.project, self._ran, self._chosen = project, ran, chosen
        self._lists_all = rules.lists_all
        self.tops: list[str] = []
        self._directories, self._packages = project.sources()
        self._is_source_foreign = False
        self._left_out: set[str] = set()
        self._passed_over: set[str] = set()
        config, has_source = project.config, bool(self._directories or self._packages)
        includes, omits = not _has_flag(rules.include), not _has_flag(rules.exclude)
        with project.in_use():
            self._run_include = self._matcher(config.run_include, includes and not has_source)
            self._run_omit = self._matcher(config.run_omit, omits)
            self._include = self._matcher(config.report_include, includes)
            self._omit = self._matcher(config.report_omit, omits)
            self._aliases = self._read_aliases()

    def _matcher(self, patterns: list[str] | None, applies: bool) -> GlobMatcher | None:
        if not (patterns and applies):
            return None
        relative = (one for one in patterns if not one.startswith(("*", "?")))
        return GlobMatcher([*patterns, *map(self._real, relative)])

    def _read_aliases(self) -> PathAliases:
        aliases = PathAliases()
        for result, *patterns in filter(None, self.project.config.paths.values()):
            for one in patterns:
                is_whole = one.startswith("*") or isabs_anywhere(one + "/")
                aliases.add(one if is_whole else self._real(one), self._real(result))
        return aliases

    def _real(self, name: str) -> str:
        return os.path.realpath(self.project.path_of(name))

    def map(self, recorded: str) -> str:
        return self._aliases.map(recorded) if recorded in self._ran else recorded

    def survey(self, places: Mapping[Part, str]) -> None:
        own = {place for part, place in places.items() if part.file.path in self._ran}
        tops = list(map(os.path.realpath, self._directories))
        tops += [top for name in self._packages for top in _places_of_package(name, own)]
        if any(_is_under(place, tops) for place in own):
            self.tops = tops
        elif self._directories or self._packages:
            self._is_source_foreign = self._chosen is None and bool(own)

    def keeps(self, place: str, recorded: str) -> bool:
        has_run = recorded in self._ran
        if not (has_run or place.endswith(".py")):
            return True
        # The settings of `run` fit a file where it ran, and those of `report` after [paths].
        measured, reported = (recorded, place), (self.map(recorded), place)
        is_in = not (_fits(self._run_omit, measured) or _fits(self._omit, reported))
        if self._include:
            is_in &= _fits(self._include, reported)
        if self._chosen is None or (has_run and recorded not in self._chosen):
            is_in &= not self.tops or _is_under(place, self.tops)
            is_in &= not self._run_include or _fits(self._run_include, measured)
        if has_run and not is_in:
            self._left_out.add(place)
        return is_in

    def lists(self, path: str, top: str, others: Container[str]) -> bool:
        """Whether to list a file below `top` that never ran. `others` are all the files there."""
        if self._lists_all:
            return True
        directory = os.path.dirname(path)
        is_in_package = self.project.config.include_namespace_packages
        while is_within(directory, top) and os.path.join(directory, _PACKAGE) in others:
            directory = os.path.dirname(directory)
        if is_within(directory, top) and not is_in_package:
            self._passed_over.add(directory)
            return False
        return bool(_MODULE_NAME.fullmatch(os.path.basename(path)))

    def none_left(self) -> ShmprofError | None:
        """For a report with no file at all."""
        if not self._left_out:
            return None
        return ShmprofError(
            f"coverage.py's settings in {self.project.file} leave none of the files that ran, such "
            f"as {min(self._left_out)}",
            f"Change their `source`, `include` or `omit`, or set {WITHOUT} to do without them.",
        )

    def notes(self, has_branches: bool) -> Iterator[str]:
        config, settings = self.project.config, f"coverage.py's settings in {self.project.file}"
        yield from map(Caution, self.project.warnings)
        if self._left_out:
            names = some_of(map(self._name_of, sorted(self._left_out)), 3)
            yield f"{settings} leave out {names}"
        if self._passed_over:
            names = some_of(map(self._name_of, sorted(self._passed_over)), 3)
            yield (
                f"as in coverage.py, files that never ran are not listed in {names}, for lack of "
                f"an {_PACKAGE}. Its setting include_namespace_packages lists them"
            )
        if self._is_source_foreign:
            yield Caution(f"no file ran in the `source` of {settings}, so that is not applied")
        if config.branch and not has_branches:
            yield (
                f"{settings} ask for branches, and not all processes recorded them. Start them "
                "with `shmprof run --python`, or call attach(branch=True)"
            )
        included = config.run_include if self._run_include else ()
        for name in sorted({name for one in included for name in _INSTALLED.findall(one)}):
            if not _places_of_package(name, self._ran):
                yield Caution(
                    f"{settings} include the installed package {name}, of which nothing was "
                    f"measured. Installed code takes a `source`, or `--source {name}`"
                )
        unheeded = {"plugins": config.plugins, "contexts": config.report_contexts}
        for name in filter(unheeded.get, unheeded):
            yield Caution(f"{settings} name {name}, which shmprof lacks, so the totals may differ")

    def _name_of(self, path: str) -> str:
        return path.removeprefix(self.project.directory + "/")

    def total(self, summary: Summary) -> StockTotal:
        """coverage.py counts statements and branches together."""
        config = self.project.config
        share = Share(*map(sum, zip(summary.lines, summary.branches, strict=True)))
        percent = 100.0 if share.percent is None else share.percent
        precision, minimum = max(config.precision, 0), config.fail_under
        is_too_low = minimum > 100 or should_fail_under(percent, max(minimum, 0), precision)
        text = display_covered(percent, precision) + "%"
        return StockTotal("coverage.py", share, text, minimum, is_too_low)


def _has_flag(globs: Iterable[str]) -> bool:
    return any(not isinstance(one, ProjectGlob) for one in globs)


def _fits(matcher: GlobMatcher | None, paths: Iterable[str]) -> bool:
    return matcher is not None and any(map(matcher.match, paths))


def _is_under(path: str, tops: Iterable[str]) -> bool:
    return any(path == top or is_within(path, top) for top in tops)


def _places_of_package(name: str, paths: Collection[str]) -> set[str]:
    """
    The directories or files among the paths that an import of this name would lead to. A directory
    with no __init__.py is taken only if there is nothing better, as it is by Python.
    """
    tail = "/" + name.replace(".", "/")
    ends = re.compile(re.escape(tail) + r"(\.py$|(?=/))")
    above = {
        path[: found.end()]: path[: found.start()]
        for path in paths
        for found in ends.finditer(path)
    }

    def is_package(directory: str) -> bool:
        marker = os.path.join(directory, _PACKAGE)
        return marker in paths or os.path.exists(marker)

    tops = {top for top, parent in above.items() if not is_package(parent)}
    return {top for top in tops if top in paths or is_package(top)} or tops
