"""Python's counters behind the interface of a language. Each version of a file is a build."""

import functools
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from shmprof.languages.base import Language
from shmprof.languages.python.export import encode_coveragepy
from shmprof.languages.python.lines import as_coverage
from shmprof.languages.python.module import (
    Process,
    SourceFile,
    decode,
    has_files,
    line_slots,
    lines_run,
    no_files,
)
from shmprof.languages.python.owners import slot_owners
from shmprof.languages.python.project import Project
from shmprof.languages.python.statements import by_statement
from shmprof.languages.python.unseen import find_unseen, outside_roots
from shmprof.mapping.assembly import explain_selection
from shmprof.mapping.build_map import BuildMap, Part, Release, Texts, Unmapped
from shmprof.mapping.conventions import Conventions, StockTotal
from shmprof.mapping.coverage import FileCoverage
from shmprof.mapping.finder import Finder
from shmprof.mapping.listing import Functions, Located
from shmprof.mapping.remarks import LeftOut, Remarks, some_of, unreadable
from shmprof.mapping.rules import PathRules, none_left
from shmprof.mapping.selection import Selection
from shmprof.mapping.totals import Summary
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol import packed_map
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Source
from shmprof.system.texts import is_within

if TYPE_CHECKING:
    from shmprof.languages.python.conventions import ProjectConventions
    from shmprof.languages.python.parsing import Parse, Parser


class Reader(Language):
    title = "Python"
    how_to_count = "Python counts every execution with `run --counts` or `attach(counts=True)`"

    def __init__(self, snapshot: Snapshot, finder: Finder) -> None:
        super().__init__(snapshot, finder)
        self._processes: list[tuple[Series, Process]] = []
        self._files: dict[BuildMap, SourceFile] = {}
        self._parts: defaultdict[Source, list[Part]] = defaultdict(list)
        self._with_arcs: set[bool] = set()  # whether each file that ran has recorded them
        self._shapes: dict[str, tuple[range, dict[int, int]]] = {}
        self._unparsed: set[bytes] = set()
        self._root: str | None = None
        self._conventions: ProjectConventions | None = None
        self._counted: list[FileCoverage] = []

    def functions(self, series: Series) -> Functions:
        manifest = self.snapshot.manifests[series.layout.build]
        module = decode(series, manifest)
        runtime = f"Python {module.python}"
        if isinstance(module, Process):
            return replace(
                Functions.of(f"the interpreter, {runtime}", "ran", [], []), runtime=runtime
            )
        names, counts = [one.name for one in module.calls], list(module.calls.values())
        measure = "calls" if module.is_counted else "ran"
        listed = Functions.of(runtime, measure, names, counts, locate=lambda: _locate(module))
        owners = functools.partial(slot_owners, manifest, list(module.calls))
        return replace(listed, owners=owners, runtime=runtime, file=module.path, folder=module.top)

    @staticmethod
    def why_unmeasured(snapshot: Snapshot) -> ShmprofError | None:
        return None if has_files(snapshot) else no_files()

    def maps(self) -> Iterator[BuildMap | Unmapped]:
        """One for each version of each file, whichever Python ran it and with whatever options."""
        versions: dict[tuple[str, bytes], tuple[SourceFile, list[Series]]] = {}
        processes: dict[str, Process] = {}
        for series in self.snapshot.by_build():
            try:
                module = decode(series, self.snapshot.manifests[series.layout.build])
            except ShmprofError as error:
                yield Unmapped(series, unreadable(series, error))
                continue
            if isinstance(module, Process):
                processes[series.layout.build] = module
                continue
            self._with_arcs.update([module.arcs is not None] * module.has_run)
            known, builds = versions.setdefault((module.path, module.digest), (module, []))
            builds.append(series)
            if known is not module:
                known.add(module)
        sources = defaultdict(list)
        for series in self.snapshot.series:
            sources[series.layout.build].append(series.source)
            if process := processes.get(series.layout.build):
                self._processes.append((series, process))
        roots = {root for one in processes.values() for root in one.roots or ()}
        for file, builds in versions.values():
            top = file.top or _guess_top(file.path, roots)
            own = {source for series in builds for source in sources[series.layout.build]}
            releases = [Release(source.name, f"{source} {top}") for source in sorted(own)]
            files = [_in_project(file, top)]
            count = functools.partial(self._count, file)
            one = BuildMap(
                builds,
                releases,
                files,
                count,
                file.symbols,
                True,
                self._prepare,
                lines_run=self._lines_run,
            )
            self._files[one] = file
            for source in own:
                self._parts[source] += one.parts()
            yield one

    def conventions(self, rules: PathRules) -> Conventions | None:
        self._root = rules.root
        if rules.conventions and self._files and (project := Project.find(rules.root)):
            from shmprof.languages.python.conventions import ProjectConventions

            told = {series.source for series, one in self._processes if one.roots}
            chosen = {part.file.path for one in told for part in self._parts.get(one, ())}
            ran = {file.path for file in self._files.values()}
            self._conventions = ProjectConventions(project, rules, ran, chosen if told else None)
        return self._conventions

    def stock_total(self) -> StockTotal | None:
        if not self._conventions:
            return None
        return self._conventions.total(Summary.sum(map(Summary.of, self._counted)))

    def _find_unseen(self, selection: Selection, remarks: Remarks) -> dict[str, bytes]:
        conventions = self._conventions
        unseen = find_unseen(selection, self._processes, self._parts, remarks, conventions)
        if conventions:
            if not (unseen or selection.choices) and (error := conventions.none_left()):
                raise error
            remarks.notes += conventions.notes(has_branches=False not in self._with_arcs)
        return unseen

    @functools.cached_property
    def _parser(self) -> "Parser":
        from shmprof.languages.python import parsing  # coverage.py is slow to import

        return parsing.Parser(parsing.Settings.here(self._root), self._with_arcs == {True})

    def _prepare(self, texts: Iterable[bytes]) -> None:
        self._parser.prepare(texts)

    def _uniform(self, file: SourceFile) -> SourceFile:
        """Either all files have arcs, or none has."""
        return replace(file, arcs=(file.arcs or Counter()) if self._with_arcs == {True} else None)

    def _count(self, file: SourceFile, texts: Texts) -> dict[int, FileCoverage]:
        text = texts[0]
        return {0: self._lines(file, text, None if text is None else self._parser.parse(text))}

    def _lines_run(self, series: Series, text: bytes | None) -> list[int]:
        """A statement counts at its first line."""
        if (build := series.layout.build) not in self._shapes:
            parse = None if text is None else self._parser.parse(text)
            slots = line_slots(self.snapshot.manifests[build])
            self._shapes[build] = slots, parse.firsts if parse else {}
        slots, firsts = self._shapes[build]
        return [firsts.get(line, line) for line in lines_run(series, slots)]

    def _lines(self, file: SourceFile, text: bytes | None, parse: "Parse | None") -> FileCoverage:
        if parse is None:
            self._unparsed.update(() if text is None else [text])
            return as_coverage(file, Counter(), text)
        file = by_statement(self._uniform(file), parse)
        return as_coverage(file, file.arcs or Counter(), text)

    def complete(
        self, selection: Selection, files: dict[str, FileCoverage], remarks: Remarks
    ) -> None:
        paths = [one.path for one in selection.choices if one.parts[0].map in self._files]
        if unseen := self._find_unseen(selection, remarks):
            self._parser.prepare(unseen.values(), with_outline=True)
        for path, text in unseen.items():
            parse = self._parser.parse(text, with_outline=True)
            file = SourceFile.never_run(path, *((parse.lines, parse.functions) if parse else ()))
            files[path] = replace(self._lines(file, text, parse), text=text)
            paths.append(path)
        self._counted = [files[path] for path in paths]
        consequence = "so their lines are those of the bytecode that ran, and they have no branches"
        if absent := [path for path in paths if files[path].text is None]:
            remarks.gaps.append(
                f"these files are missing or have changed since they ran, {consequence}: "
                f"{some_of(absent)}. Name a checkout that has the text that ran with --root, or "
                "use --path-map"
            )
        if unparsed := [path for path in paths if files[path].text in self._unparsed]:
            remarks.gaps.append(
                f"Python {sys.version_info.major}.{sys.version_info.minor} cannot parse these "
                f"files, {consequence}: {some_of(unparsed)}. Run shmprof with the program's "
                "Python, or export --format coveragepy"
            )
        late = [path for path in paths if files[path].unknown]
        self._explain(late, "any that have not run since are left out", remarks)

    def out_of_scope(self, selection: Selection) -> Callable[[str], bool]:
        return outside_roots(selection, self._processes, self._parts)

    def export(self, rules: PathRules, remarks: Remarks, seek_races: bool) -> bytes:
        found = list(self.maps())
        remarks.gaps += [LeftOut(one.error) for one in found if isinstance(one, Unmapped)]
        conventions = list(filter(None, [self.conventions(rules)]))
        selection, files = Selection(self._files, rules, conventions), {}
        aside = [(choice.path, part) for choice in selection.aside for part in choice.parts]
        for choice in selection.choices:
            files[choice.path] = file = self._files[choice.parts[0].map]
            for part in choice.parts[1:]:
                if part.file.digest == file.digest:
                    file.add(self._files[part.map])
                else:
                    aside.append((choice.path, part))
        for path in self._find_unseen(selection, remarks):
            files[path] = SourceFile.never_run(path)
        if not files:
            raise none_left(list(set(selection.places.values()))) if self._files else no_files()
        explain_selection(selection, aside, remarks)
        stale = (one for one in selection.choices if not one.is_present and one.present is not None)
        if changed := [one.path for one in stale]:
            remarks.gaps.append(
                "these files have changed since they ran, so coverage.py would show the wrong "
                f"lines: {some_of(changed)}. Name a checkout of the text that ran with --root"
            )
        late = [path for path, one in files.items() if not all(map(one.hits.get, one.unknown))]
        self._explain(late, "coverage.py shows them as missed", remarks)
        return encode_coveragepy({path: self._uniform(one) for path, one in files.items()}, remarks)

    def _explain(self, late: list[str], treatment: str, remarks: Remarks) -> None:
        if len(self._with_arcs) > 1:
            remarks.notes.append(
                "only some processes recorded Python's branches, so none are given. Choose those "
                "that did with --name or --label"
            )
        if late:
            remarks.notes.append(
                f"a process attached after it had imported {some_of(late)}. Which lines those "
                f"imports and the calls under way had run is unknown, and {treatment}. All other "
                "lines count from the attach on"
            )


def _in_project(file: SourceFile, top: str) -> packed_map.SourceFile:
    name = file.path.removeprefix(top.rstrip("/") + "/").lstrip("/")
    return packed_map.SourceFile(file.path, name, file.digest)


def _locate(file: SourceFile) -> list[Located]:
    """A guess at the top of the project could differ from host to host, so none is made."""
    own, functions = _in_project(file, file.top), file.calls if file.top else ()
    return [Located(number, one.name, own, one.body) for number, one in enumerate(functions)]


def _guess_top(path: str, roots: set[str]) -> str:
    """The first release did not record it. It is a root, or else what is above the package."""
    above = [root for root in roots if is_within(path, root)]
    top = max(above, key=len, default=os.path.dirname(path))
    while not above and top != "/" and os.path.exists(os.path.join(top, "__init__.py")):
        top = os.path.dirname(top)
    return top
