"""How much of a change has run, and for which of its files the counts cannot tell."""

import enum
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shmprof.formats.coverage import Reading
from shmprof.languages.code import Code, suffix_of
from shmprof.languages.sources import SUFFIXES, find_code
from shmprof.mapping.coverage import FileCoverage
from shmprof.mapping.edits import Edit
from shmprof.mapping.selection import Choice
from shmprof.mapping.texts import as_compiled
from shmprof.mapping.totals import Share, counts_by_line
from shmprof.system.texts import is_within


class Status(enum.StrEnum):
    """
    What the counts say of a changed file. docs/ci.md lists these, and --json gives them.

    NOT_LOADED applies even if the counts have nothing in that language, since a job may have lost
    its snapshot. An existing file that nothing loaded is MEASURED, at 0%, if it is under a
    process's --source or in a --binary. OUT_OF_SCOPE is Python outside every --source, or a file
    outside --root that is in no build.
    """

    MEASURED = "measured"
    NO_CODE = "no-code"
    EXCLUDED = "excluded"
    OUT_OF_SCOPE = "out-of-scope"
    NOT_SOURCE = "not-source"
    NOT_COMPARED = "not-compared"
    STALE = "stale"
    NOT_LOADED = "not-loaded"
    UNPROVEN = "unproven"
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class ChangedFile:
    """
    `counts` are those of the changed lines, and `branch_counts` those of the branches there.
    `continued` has the counts of statements that changed only on lines with none, by their line.
    `unknown` lines may have run before an attach, and `uncompiled` ones are code that the compiler
    left out.
    """

    edit: Edit
    status: Status
    counts: Mapping[int, int] = field(default_factory=dict)
    branch_counts: Mapping[int, Sequence[int]] = field(default_factory=dict)
    continued: Mapping[int, int] = field(default_factory=dict)
    unknown: Sequence[int] = ()
    uncompiled: Sequence[int] = ()

    @property
    def lines(self) -> Share:
        return Share.of(self.counts.values())

    @property
    def branches(self) -> Share:
        return Share.of(count for counts in self.branch_counts.values() for count in counts)

    @property
    def missed(self) -> list[int]:
        return [line for line, count in self.counts.items() if not count]

    @property
    def missed_continued(self) -> list[int]:
        return [line for line, count in self.continued.items() if not count]

    @property
    def partial(self) -> list[int]:
        """The lines that ran, and have a branch that was not taken."""
        branches = self.branch_counts.items()
        return [line for line, counts in branches if self.counts.get(line, 1) and not all(counts)]


class Diff(NamedTuple):
    """`base` is the id of the merge base with `revision`."""

    revision: str
    base: str
    files: list[ChangedFile]

    @property
    def lines(self) -> Share:
        return _sum(file.lines for file in self.files)

    @property
    def branches(self) -> Share:
        return _sum(file.branches for file in self.files)

    @property
    def cautious(self) -> Share:
        """`lines` with the continued statements, and with unknown or uncompiled ones as missed."""
        continued = (Share.of(file.continued.values()) for file in self.files)
        unknown = sum(len(file.unknown) + len(file.uncompiled) for file in self.files)
        return _sum([self.lines, *continued, Share(0, unknown)])

    def having(self, status: Status) -> list[ChangedFile]:
        return [file for file in self.files if file.status == status]


def _sum(shares: Iterable[Share]) -> Share:
    return Share(*map(sum, zip(Share(), *shares, strict=True)))


class Judge:
    """Holds changed files against a reading. A file passes only on counts of its present text."""

    def __init__(self, reading: Reading, root: str) -> None:
        self._reading, self._selection, self._root = reading, reading.selection, root
        selection = reading.selection
        # A build may know a file by a symbolic link, and git knows it by its real path.
        every = [*selection.aside, *selection.unmatched, *selection.choices]
        self._built = {os.path.realpath(one.path): one for one in every}
        self._chosen = {one.path for one in selection.choices}
        self._placed = set(selection.places.values())  # also those that the filter has dropped
        self._places = {os.path.realpath(path): path for path in reading.coverage}
        self._suffixes = SUFFIXES | {suffix_of(path) for path in self._built} - {""}

    def needs_text(self, path: str) -> bool:
        return path in self._built or path in self._places or self._why_unjudged(path) is None

    def place_of(self, path: str) -> str | None:
        """The file's path in the reading's coverage."""
        return self._places.get(path)

    def is_built(self, path: str) -> bool:
        """Whether a current build has that file, or one below that directory."""
        return path in self._chosen or any(is_within(one, path) for one in self._chosen)

    def judge(self, edit: Edit) -> ChangedFile:
        choice, place = self._built.get(edit.path), self._places.get(edit.path)
        if not (choice or place) and (status := self._why_unjudged(edit.path)):
            return ChangedFile(edit, status)
        if edit.text is None:
            return ChangedFile(edit, Status.UNREADABLE)
        if choice and (status := self._why_unfit(choice, edit.text)):
            return ChangedFile(edit, status)
        if not choice and edit.old_path in self._chosen:  # it was built under its old name
            return ChangedFile(edit, Status.STALE)
        if not edit.lines:
            return ChangedFile(edit, Status.NO_CODE)
        code = find_code(edit.path, edit.text, self._selection.rules.markers is not False)
        if code is None:
            return ChangedFile(edit, Status.UNREADABLE)
        if not (choice or place):
            has_code = any(line in code.lines for line in edit.lines)
            return ChangedFile(edit, Status.NOT_LOADED if has_code else Status.NO_CODE)
        is_loaded = bool(choice and choice.parts[0].map.series)
        counts = self._reading.coverage[place] if place else FileCoverage()
        return _measure(edit, counts, code, is_loaded)

    def _why_unfit(self, choice: Choice, text: bytes) -> Status | None:
        if choice.path not in self._chosen or choice.file.is_edited:
            return Status.STALE
        if choice.file.digest and as_compiled(text, choice.file.digest) is None:
            return Status.STALE
        if not choice.file.digest or choice.path in self._reading.assembly.unproven:
            return Status.UNPROVEN
        return None

    def _why_unjudged(self, path: str) -> Status | None:
        """For a file that the reading lacks. None if it should have had any code there."""
        if suffix_of(path) not in self._suffixes:
            return Status.NOT_SOURCE
        if path in self._placed or not self._selection.filter.keeps(path, path):
            return Status.EXCLUDED
        if not is_within(path, self._root) or any(test(path) for test in self._scope_tests):
            return Status.OUT_OF_SCOPE
        return None

    @functools.cached_property
    def _scope_tests(self) -> list[Callable[[str], bool]]:
        return [language.out_of_scope(self._selection) for language in self._reading.languages]


def _measure(edit: Edit, file: FileCoverage, code: Code, is_loaded: bool) -> ChangedFile:
    changed, counts = set(edit.lines), file.lines
    counted = counts.keys() | file.unknown
    continued = set(_counted_for(changed - counted, code, counted)) - changed
    left_out = {line for block in code.blocks if counted.isdisjoint(block) for line in block}
    uncompiled = sorted(line for line in changed & left_out if line in code.lines)
    branches = counts_by_line(file.branch_rows)
    if counted.isdisjoint(changed | continued) and changed.isdisjoint(branches) and not uncompiled:
        return ChangedFile(edit, Status.NO_CODE)
    return ChangedFile(
        edit,
        Status.MEASURED if is_loaded or edit.old_path else Status.NOT_LOADED,
        {line: counts[line] for line in edit.lines if line in counts},
        {line: branches[line] for line in edit.lines if line in branches},
        {line: counts[line] for line in sorted(continued) if line in counts},
        sorted((changed | continued) & file.unknown),
        uncompiled,
    )


def _counted_for(lines: set[int], code: Code, counted: set[int]) -> Iterator[int]:
    """For each line, the nearest counted one of its statement. An earlier one comes first."""
    for line in lines & code.statements.keys():
        whole = code.statements[line]
        nearest = itertools.chain(range(line, whole.start - 1, -1), range(line, whole.stop))
        yield from itertools.islice((at for at in nearest if at in counted and at in whole), 1)
