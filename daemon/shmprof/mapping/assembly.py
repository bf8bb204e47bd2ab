"""From the chosen versions of the files to their counts, with what a reader must know of them."""

import copy
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace

from shmprof.mapping.build_map import BuildMap, Part, Texts
from shmprof.mapping.coverage import FileCoverage, Function
from shmprof.mapping.identity import identities
from shmprof.mapping.last_runs import Timer
from shmprof.mapping.markers import apply_markers
from shmprof.mapping.namesakes import Namesakes
from shmprof.mapping.remarks import Caution, LeftOut, Remarks, describe_builds, some_of
from shmprof.mapping.selection import Choice, Selection
from shmprof.mapping.versions import carry_over, may_be_one_text
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.packed_map import SourceFile
from shmprof.system.progress import tracked
from shmprof.system.texts import count_lines, is_dependency

Count = Callable[[BuildMap, Texts], Mapping[int, FileCoverage]]

_MOST_PARTS_HELD = 64
_TOO_SHORT = "The source has changed since it was built, so counts may be on the wrong lines."


class DamagedMapsError(Exception):
    """The selection has to be made again without these."""

    def __init__(self, errors: dict[BuildMap, ShmprofError]) -> None:
        self.errors = errors


@dataclass
class _Gathered:
    """`own` are counts that are known to be of the chosen version, and `others` are the rest."""

    own: list[FileCoverage] = field(default_factory=list)
    others: list[tuple[Part, FileCoverage]] = field(default_factory=list)


class Assembly:
    """
    `files` has the counts by path. With a timer, their functions have last runs. After `join_runs`
    those cover all builds, and `ran_elsewhere` has for each path the lines and symbols of the
    functions that ran in others. `unproven` are the paths that also have counts which no digest
    ties to their text.
    """

    def __init__(self, selection: Selection, timer: Timer | None) -> None:
        self._selection, self._rules = selection, selection.rules
        self.files: dict[str, FileCoverage] = {}
        self.ran_elsewhere: defaultdict[str, set[tuple[int, str]]] = defaultdict(set)
        self._timer = timer
        self._past: defaultdict[tuple[str, str], list[Function]] = defaultdict(list)
        self._aside = [(one.path, part) for one in selection.aside for part in one.parts]
        self._unclosed: list[str] = []
        self.unproven: set[str] = set()
        self._edited: set[str] = set()
        needs_past = timer is not None or self._rules.all_releases

        wanted: list[tuple[Choice, Part]] = []
        for choice in selection.choices:
            for part in choice.parts:
                digests = part.file.digest, choice.file.digest
                if all(digests) and len(set(digests)) > 1:
                    self._aside.append((choice.path, part))
                    if not needs_past:
                        continue
                wanted.append((choice, part))
        changed = [one for one in selection.aside if needs_past and one.present is not None]
        wanted += [(choice, part) for choice in changed for part in choice.parts]
        versions = {(one.path, part.file): (one, part.file) for one, part in wanted}
        texts = selection.find_texts(list(versions.values()))
        self._texts = dict(zip(versions, texts, strict=True))
        self._wanted = wanted
        self._prepare()
        gathered = self._count(wanted, lambda one, texts: one.count(texts))
        for choice in selection.choices:
            if file := self._combine(choice, gathered[choice.path]):
                self.files[choice.path] = self._finish(choice, file)
        self._changed = [(choice, gathered[choice.path]) for choice in changed]

    def again(self, paths: Container[str], count: Count) -> dict[str, FileCoverage]:
        """These files with other counts, and without last runs. This assembly stays as it is."""
        own = copy.copy(self)
        own._timer, own._aside, own._unclosed = None, [], []
        gathered = own._count([one for one in self._wanted if one[0].path in paths], count)
        return {
            choice.path: own._finish(choice, file)
            for choice in self._selection.choices
            if choice.path in paths and (file := own._combine(choice, gathered[choice.path]))
        }

    def add_past_of_unseen(self) -> None:
        """For the files that a language has since added, and that only older releases have run."""
        for choice, gathered in self._changed:
            if (file := self.files.get(choice.path)) is not None:
                past = [*((choice.parts[0], one) for one in gathered.own), *gathered.others]
                carried = self._take_past(choice.path, past, file, file.text)
                total = FileCoverage.sum([file, *carried])
                self.files[choice.path] = replace(total, text=file.text)

    def join_runs(self, namesakes: Namesakes, bound: int) -> None:
        """`bound` is for a function that has run, with nothing to say when."""
        has_others = bool(self._past) or namesakes.have_run
        for path, file in self.files.items():
            if not has_others and all(
                one.last_run or not one.has_run for one in file.function_rows
            ):
                continue
            rows = []
            for one, identity in zip(
                file.function_rows, identities(file.function_rows), strict=True
            ):
                others = [*self._past.get((path, identity), ()), *namesakes.runs_of(path, one)]
                if any(other.has_run for other in others):
                    self.ran_elsewhere[path].add(one[:2])
                time = max(own.last_run for own in (one, *others))
                rows.append(one._replace(last_run=time or bound * one.has_run))
            self.files[path] = replace(file, function_rows=rows)

    def _prepare(self) -> None:
        ahead: defaultdict[Callable[[list[bytes]], None], list[bytes]] = defaultdict(list)
        for choice, part in self._wanted:
            if part.map.prepare and (text := self._texts[choice.path, part.file]) is not None:
                ahead[part.map.prepare].append(text)
        for prepare, found in ahead.items():
            prepare(found)

    def _count(
        self, wanted: list[tuple[Choice, Part]], count: Count
    ) -> defaultdict[str, _Gathered]:
        by_map: defaultdict[BuildMap, dict[int, Choice]] = defaultdict(dict)
        for choice, part in wanted:
            by_map[part.map][part.number] = choice
        gathered: defaultdict[str, _Gathered] = defaultdict(_Gathered)
        errors = {}
        for one, choices in tracked(list(by_map.items()), "Counting lines"):
            try:
                texts = {at: self._texts[own.path, one.files[at]] for at, own in choices.items()}
                counted = count(one, texts)
            except ShmprofError as error:
                errors[one] = error
                continue
            for number in choices.keys() & counted.keys():
                choice, part = choices[number], Part(one, number, one.files[number])
                into, file = gathered[choice.path], counted[number]
                file = self._timer.timed(part, file) if self._timer else file
                if part == choice.parts[0] or b"" != part.file.digest == choice.file.digest:
                    into.own.append(file)
                    if len(into.own) == _MOST_PARTS_HELD:
                        into.own = [FileCoverage.sum(into.own)]
                else:
                    into.others.append((part, file))
        if errors:
            raise DamagedMapsError(errors)
        return gathered

    def _combine(self, choice: Choice, gathered: _Gathered) -> FileCoverage | None:
        own, text = gathered.own, self._texts[choice.path, choice.file]
        first = FileCoverage.sum(own) if own else None
        own, chosen, past = [first] if first else [], choice.parts[0].map, []
        for part, file in gathered.others:
            if not (part.file.digest and choice.file.digest):
                if self._may_join(part, chosen, first, file):
                    own.append(file)
                    self.unproven.add(choice.path)
                    self._edited.update([choice.path] * part.file.is_edited)
                    continue
                self._aside.append((choice.path, part))
            past.append((part, file))
        own += self._take_past(choice.path, past, first, text)
        return FileCoverage.sum(own) if own else None

    def _take_past(
        self,
        path: str,
        past: Iterable[tuple[Part, FileCoverage]],
        chosen: FileCoverage | None,
        text: bytes | None,
    ) -> list[FileCoverage]:
        """Notes what ran in other versions of a file, and returns the counts that carry over."""
        carried = []
        for part, file in past:
            for name, one in zip(identities(file.function_rows), file.function_rows, strict=True):
                self._past[path, name] += [one] * bool(one.last_run)
            old_text = self._texts[path, part.file]
            if self._rules.all_releases and chosen and text and old_text:
                carried.append(carry_over(file, old_text, chosen, text))
        return carried

    def _may_join(
        self, part: Part, chosen: BuildMap, first: FileCoverage | None, file: FileCoverage
    ) -> bool:
        """Whether counts with no digest belong to the chosen version. A link has one of each."""
        if first is None or not set(part.map.releases).isdisjoint(chosen.releases):
            return True
        is_superseded = not self._selection.is_current(part.map)
        return may_be_one_text(first, file, is_one_program=is_superseded)

    def _finish(self, choice: Choice, file: FileCoverage) -> FileCoverage:
        text = self._texts[choice.path, choice.file]
        file = file.within(choice.file.lines) if choice.file.lines else file
        problem = _problem_of(choice, file, text)
        if text and self._rules.markers is not False and not choice.parts[0].map.parses_text:
            file, unclosed = apply_markers(file, text)
            self._unclosed += [f"{choice.path}:{line}" for line in unclosed]
        return replace(file, text=text, problem=problem)

    def _is_too_short(self, choice: Choice) -> bool:
        return self.files[choice.path].problem == _TOO_SHORT

    def explain(self, remarks: Remarks) -> None:
        explain_selection(self._selection, self._aside, remarks)
        choices = [one for one in self._selection.choices if one.path in self.files]
        choices = [one for one in choices if not is_dependency(one.file.path)]
        if edited := [
            one.path for one in choices if one.file.is_edited or one.path in self._edited
        ]:
            remarks.notes.append(
                Caution(
                    f"{some_of(edited)} changed between the compilation and the link, so nothing "
                    "says what text the counts are for. Build again"
                )
            )
        absent = [one for one in choices if one.file.digest and not one.is_present]
        changed = [one.path for one in absent if one.present is not None]
        if changed := changed + [one.path for one in choices if self._is_too_short(one)]:
            remarks.notes.append(
                Caution(
                    f"{some_of(changed)} changed after the build. The counts are for the text that "
                    "was built, so a tool that reads the file now would show them on wrong lines"
                )
            )
        absent = [one for one in absent if one.present is None and not one.parts[0].map.parses_text]
        if missing := [one.path for one in absent if self.files[one.path].text is None]:
            remarks.notes.append(
                f"the text of {some_of(missing)} was not found. The counts are whole, but no "
                "exclusion marker there is heeded. Name a checkout with --root"
            )
        if mixed := [one.path for one in choices if len(_formats_of(one)) > 1]:
            remarks.notes.append(
                Caution(
                    f"the builds of {some_of(mixed)} come from different compilers, which disagree "
                    "on what a line and a branch is. For exact figures, select one with --build, "
                    "--name or --label"
                )
            )
        if self._unclosed:
            unclosed = some_of(self._unclosed)
            remarks.notes.append(Caution(f"an EXCL_START has no STOP, and is ignored: {unclosed}"))


def explain_selection(
    selection: Selection, aside: Iterable[tuple[str, Part]], remarks: Remarks
) -> None:
    """`aside` are the parts that are not in the result, each with its path."""
    rules = selection.rules
    remarks.notes += selection.filter.cautions(selection.unbuilt)
    if aside := [(path, part) for path, part in aside if part.map.series]:
        builds = describe_builds(one for _, part in aside for one in part.map.series)
        paths = some_of(sorted({path for path, _ in aside}), 3)
        remarks.notes.append(
            f"other versions of {paths} ran in {builds}. "
            + (
                "Of those, only functions whose text was found and is unchanged are counted"
                if rules.all_releases
                else "Those counts are left aside. --all-releases adds those of unchanged functions"
            )
        )
    if unmatched := [one.path for one in selection.unmatched]:
        reason = f"no build has the text that {rules.revision} has for {some_of(unmatched)}"
        remarks.gaps.append(LeftOut(reason))
    checkout, choices = selection.checkout, selection.choices
    if checkout and rules.revision:
        unproven = [one.path for one in choices if not one.file.digest]
        if unproven := list(filter(checkout.name_of, unproven)):
            remarks.gaps.append(
                f"the build has no hash of {some_of(unproven)}, so the counts may not be for the "
                f"text that {rules.revision} has. Link it with a map"
            )
    ties = {selection.places[part]: min(others) for part, others in selection.ties.items()}
    if tied := [f"{one.path} (or {ties[one.path]})" for one in choices if one.path in ties]:
        remarks.notes.append(
            Caution(
                "the checkout has several copies of these files, and nothing tells which ran: "
                f"{some_of(tied, 3)}. All their counts are on the first. Select one program with "
                "--name or --label, or use --path-map"
            )
        )


def _formats_of(choice: Choice) -> set[str]:
    own = (part for part in choice.parts if part.file.digest == choice.file.digest)
    return {series.layout.format for part in own for series in part.map.series}


def _problem_of(choice: Choice, file: FileCoverage, text: bytes | None) -> str:
    source: SourceFile = choice.file
    if source.is_edited:
        return "The source is not shown, since it changed between the compilation and the link."
    if text is None and choice.present is not None:
        return (
            "The source is not shown, since it has changed and git lacks the text that was built."
        )
    if text is None:
        return "The source was not found. Name a checkout that has it with --root."
    if source.digest:
        return "" if choice.is_present else "This is the text that was built, from git or a copy."
    if len(file.line_rows) and file.line_rows[-1, 0] > count_lines(text) + 1:
        return _TOO_SHORT
    return "The build has no map, so nothing proves that this is the text that was built."
