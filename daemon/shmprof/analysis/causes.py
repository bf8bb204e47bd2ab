"""What has changed between the texts that windows ran, a revision and the present."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from shmprof.analysis.window_builds import WindowBuilds
from shmprof.languages.code import suffix_of
from shmprof.languages.edit import Edit, Reach
from shmprof.languages.sources import SUFFIXES, compare, is_test_file
from shmprof.mapping.changes import Change, Changes
from shmprof.mapping.rules import PathFilter, PathRules
from shmprof.mapping.texts import as_compiled, read_source
from shmprof.mapping.work_tree import Edited, digest_of
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.packed_map import SourceFile
from shmprof.system.texts import git_top

_PRODUCTS = (".snapshot", ".pyc", ".o", ".gcno", ".gcda", ".profraw")
_UNKNOWN_TEXT = "has changed, and the text that ran is not known"


Texts = dict[str, bytes | None]
State = tuple[str, tuple[str, ...]]  # a window's commit and edits


@dataclass(frozen=True)
class Cause:
    """
    A reason to run windows, in words. It applies to those that have one of the `builds`, or if that
    is None, to all. With `tests_in`, a path, only to that file's tests and to those that ran its
    code. With `state`, only to those that were recorded in that state of the work tree.
    """

    text: str
    builds: frozenset[str] | None = None
    tests_in: str | None = None
    state: State | None = None


@dataclass
class Causes:
    """
    `functions` has the lines of the changed ones, by build and file. `notes` are for the user.
    """

    wide: list[Cause] = field(default_factory=list)
    functions: defaultdict[str, dict[SourceFile, tuple[str, set[range]]]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    notes: list[str] = field(default_factory=list)


def find_causes(
    builds: WindowBuilds, changes: Changes, ignored: PathRules, states: Iterable[State]
) -> Causes:
    """
    Each text that ran is compared with both ends of the change. So the windows may be from the
    revision, from the present, or from any other time.
    """
    causes, checkout, rules = Causes(), changes.checkout, PathFilter(ignored)

    def counts(name: str | None) -> bool:
        return bool(name) and rules.keeps(changes.path_of(name or ""), "")

    def matters(change: Change) -> bool:
        is_data = change.is_untracked and suffix_of(change.new or "") not in SUFFIXES
        return not is_data and (counts(change.old) or counts(change.new))

    untracked = (one.new or "" for one in changes.files if one.is_untracked and not matters(one))
    if data := [name for name in untracked if counts(name) and not name.endswith(_PRODUCTS)]:
        causes.notes.append(
            f"untracked files that are not source files select nothing, such as {min(data)}"
        )
    causes.wide += [Cause(f"{name} may have changed") for name in changes.unread if counts(name)]
    files = list(filter(matters, changes.files))
    old = changes.read_old(one.old for one in files if one.old)
    names = {name for name in map(checkout.name_of, builds.versions) if name in checkout.names}
    measured = {name for name in names if name and counts(name)}
    new = checkout.read(measured) | changes.read_new(one.new for one in files if one.new)
    measured |= {name for name in old if changes.path_of(name) in builds.versions}

    def unmeasured(change: Change, before: Texts, after: Texts) -> Iterator[Cause]:
        if change.old != change.new or changes.path_of(change.old or "") not in builds.versions:
            yield from _unmeasured(change, before, after, new, changes)

    causes.wide += [cause for one in files for cause in unmeasured(one, old, new)]
    for state in states:
        if state == (changes.base, ()):
            continue
        try:
            since, before, after = changes_since(state, changes, matters)
        except ShmprofError:
            why = f"commit {state[0][:12]}, which this clone lacks" if state[0] else "many edits"
            causes.wide.append(Cause(f"they were recorded with {why}", state=state))
            continue
        for cause in (cause for one in since for cause in unmeasured(one, before, after)):
            causes.wide.append(replace(cause, text=f"since they ran, {cause.text}", state=state))

    for name in sorted(measured):
        path, ends = changes.path_of(name), [new.get(name), *([old[name]] if name in old else [])]
        for file, builds_of_text in builds.versions[path].items():
            built = _text_of(file, name, ends, changes)
            edit = _edit(name, built, ends)
            if edit.reach:
                what = "has changed outside any function" if built is not None else _UNKNOWN_TEXT
                reached = None if edit.reach == Reach.ALL else frozenset(builds_of_text)
                is_local = edit.reach == Reach.FILE and not _is_named_elsewhere(name, new)
                causes.wide.append(Cause(f"{name} {what}", reached, path if is_local else None))
            for build in builds_of_text if edit.functions else ():
                causes.functions[build][file] = name, set(edit.functions)
    return causes


def changes_since(
    state: State, changes: Changes, matters: Callable[[Change], bool]
) -> tuple[list[Change], Texts, Texts]:
    """From that state of the work tree to the present, with the texts that are known."""
    since = Changes(changes.checkout, state[0], from_merge_base=False)
    top = git_top(changes.checkout.root) or changes.checkout.root
    same, edited = set(), []
    for one in map(Edited.parse, state[1]):
        name = os.path.relpath(os.path.join(top, one.name), changes.checkout.root)
        now = digest_of(changes.path_of(name))
        if now == one.digest:
            same.add(name)
        else:
            edited.append(
                Change(name if one.digest else None, name if now else None, one.is_untracked)
            )
    edited = [one for one in edited if one.new or not one.is_untracked]
    known = same | {one.old or one.new for one in edited}
    files = [one for one in since.files if matters(one) and not {*one[:2]} - {None} <= known]
    before = since.read_old(one.old for one in files if one.old)
    files += filter(matters, edited)
    return files, before, since.read_new(one.new for one in files if one.new)


def _text_of(
    file: SourceFile, name: str, ends: list[bytes | None], changes: Changes
) -> bytes | None:
    """With no digest, a file that has not changed since the revision is taken for what ran."""
    if not file.digest:
        return ends[0] if len(ends) == 1 and not file.is_edited else None
    for text in ends:
        if as_compiled(text, file.digest) is not None:
            return text
    elsewhere = as_compiled(read_source(file.path), file.digest)
    return elsewhere or changes.checkout.in_history([(name, file.digest)]).get(file.digest)


def _edit(name: str, built: bytes | None, ends: list[bytes | None]) -> Edit:
    edits = []
    for text in ends:
        if built is None or text is None:  # it is as if all of it had changed
            edits.append(Edit((), compare(name, b"", b"changed").reach))
        elif text != built:
            edits.append(compare(name, built, text))
    functions = [lines for edit in edits for lines in edit.functions]
    return Edit(functions, max((edit.reach for edit in edits), default=Reach.NOTHING))


def _unmeasured(
    change: Change, old: Texts, new: Texts, measured: Texts, changes: Changes
) -> Iterator[Cause]:
    """Also for a file that comes, goes or is renamed, which a program may find by its name."""
    names = [name for name in change[:2] if isinstance(name, str)]
    if change.old != change.new:
        what = (
            f"was renamed to {change.new}" if names[1:] else "is new" if change.new else "is gone"
        )
    else:
        what, before, after = "has changed, and is not measured", old.get(names[0]), new[names[0]]
        # Equal texts mean that its mode has changed.
        if before and after and before != after and not any(compare(names[0], before, after)):
            return
    is_local = all(is_test_file(one) and not _is_named_elsewhere(one, measured) for one in names)
    yield Cause(f"{names[0]} {what}", tests_in=changes.path_of(names[-1]) if is_local else None)


def _is_named_elsewhere(name: str, texts: Texts) -> bool:
    stem = os.fsencode(os.path.splitext(os.path.basename(name))[0])
    word = re.compile(rb"(?<!def )\b" + re.escape(stem) + rb"\b")
    return any(
        stem in text and word.search(text)
        for other, text in texts.items()
        if text and other != name
    )
