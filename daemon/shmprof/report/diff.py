"""What `shmprof report --diff` shows, apart from how."""

import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from shmprof.analysis.changed_gate import failures_of_diff
from shmprof.analysis.changed_lines import ChangedFile, Diff, Judge, Status
from shmprof.formats.coverage import Reading
from shmprof.mapping.changes import Changes
from shmprof.mapping.edits import Edit, read_edits
from shmprof.mapping.remarks import Caution, some_of
from shmprof.mapping.totals import Share
from shmprof.protocol.errors import ShmprofError
from shmprof.system.texts import is_within

_FITTING = Status.MEASURED, Status.NO_CODE, Status.NOT_LOADED
_WITHOUT_FIGURES = {
    Status.STALE: "Not built from this text",
    Status.NOT_LOADED: "Not loaded",
    Status.UNPROVEN: "Built without a hash",
    Status.UNREADABLE: "Not readable",
    Status.NO_CODE: "Changed only on lines that have no count",
    Status.EXCLUDED: "Excluded",
    Status.OUT_OF_SCOPE: "Not measured, since outside --source or --root",
    Status.NOT_SOURCE: "Not measured, since in no language that shmprof counts",
    Status.NOT_COMPARED: "Not compared, since another repository that no build uses",
}


class Finding(NamedTuple):
    """Changed lines of one file that need a look."""

    what: str
    spans: list[range]


@dataclass(frozen=True)
class DiffReport:
    """`places` has the path in the whole report of each file whose present text is there."""

    diff: Diff
    root: str
    places: dict[str, str]

    @classmethod
    def since(cls, revision: str, reading: Reading) -> "DiffReport":
        """What a reader should know of the change is added to the reading's remarks."""
        changes = Changes(reading.selection.checkout, revision)
        root = changes.checkout.root
        paths = [*reading.coverage, *reading.selection.places.values()]
        if not any(is_within(path, root) for path in paths):
            raise ShmprofError(
                f"none of the counted files is in {root}, and one is {paths[0]}",
                "Rebuild from this checkout, or say where the files are with --root or --path-map.",
            )
        judge = Judge(reading, root)
        files = list(map(judge.judge, read_edits(changes, judge.needs_text)))
        for path in map(changes.path_of, changes.unread):
            status = Status.UNREADABLE if judge.is_built(path) else Status.NOT_COMPARED
            files.append(ChangedFile(Edit(path, path, is_untracked=False), status))
        fitting = (one.edit.path for one in files if one.status in _FITTING)
        places = {path: place for path in fitting if (place := judge.place_of(path))}
        deleted = (one.old for one in changes.files if one.old and not one.new)
        if deleted_names := [name for name in deleted if judge.is_built(changes.path_of(name))]:
            reading.remarks.notes.append(
                Caution(
                    f"the change deletes {some_of(deleted_names)}, and some counts are from before "
                    "that. Rebuild, and run the tests again"
                )
            )
        return cls(Diff(changes.revision, changes.base, files), root, places)

    def name_of(self, path: str) -> str:
        return os.path.relpath(path, self.root)

    def failures(self, minimum: float | None) -> Iterator[ShmprofError]:
        return failures_of_diff(self.diff, minimum, self.name_of)

    @property
    def title(self) -> str:
        return f"Changes since {self.diff.revision} (merge base {self.diff.base[:12]})"

    @property
    def outcome(self) -> str:
        lines = self.diff.lines
        if lines.found:
            return f"{lines.hit} of {lines.found} changed lines ran ({lines})."
        return "No changed line has a count." if self.diff.files else "No file was added or edited."

    @property
    def rows(self) -> list[ChangedFile]:
        """The files that have figures or findings."""
        return [one for one in self.diff.files if one.status == Status.MEASURED or one.counts]

    def by_place(self) -> dict[str, ChangedFile]:
        files = (one for one in self.diff.files if one.edit.path in self.places)
        return {self.places[one.edit.path]: one for one in files}

    def others(self) -> Iterator[tuple[str, list[str]]]:
        """The names of the files that have no figures, under the reason."""
        for status, reason in _WITHOUT_FIGURES.items():
            edits = [one.edit for one in self.diff.having(status) if not one.counts]
            if edits := sorted(edits, key=lambda edit: edit.is_untracked):
                yield reason, [self.name_of(edit.path) for edit in edits]

    def to_fields(self) -> dict[str, Any]:
        total = {"lines": _share(self.diff.lines), "branches": _share(self.diff.branches)}
        files = list(map(_file_fields, self.diff.files))
        revision, base, _ = self.diff
        return {"revision": revision, "base": base, "total": total, "files": files}


def findings(file: ChangedFile) -> list[Finding]:
    """A span of lines that did not run goes on over changed lines that have no count."""
    passable = set(file.edit.lines) - {line for line, count in file.counts.items() if count}
    kinds = {
        "not run": _spans(file.missed, passable - {*file.unknown, *file.uncompiled}),
        "not run, and changed on another of its lines": _spans(file.missed_continued),
        "a branch was not taken": _spans(file.partial),
        "unknown, from before an attach": _spans(file.unknown),
        "not compiled": _spans(file.uncompiled, passable - file.counts.keys()),
    }
    return [Finding(what, spans) for what, spans in kinds.items() if spans]


def _spans(lines: Sequence[int], passable: Container[int] = ()) -> list[range]:
    spans: list[range] = []
    for line in lines:
        joins = spans and all(between in passable for between in range(spans[-1].stop, line))
        spans.append(range(spans.pop().start if joins else line, line + 1))
    return spans


def span_text(span: range) -> str:
    return f"{span.start}-{span[-1]}" if len(span) > 1 else str(span.start)


def _share(share: Share) -> dict[str, Any]:
    return share._asdict() | {"percent": share.percent}


def _file_fields(file: ChangedFile) -> dict[str, Any]:
    return {
        "path": file.edit.path,
        "old_path": file.edit.old_path,
        "status": file.status,
        "lines": _share(file.lines),
        "branches": _share(file.branches),
        "ran": [line for line, count in file.counts.items() if count],
        "missed": file.missed,
        "missed_continued": file.missed_continued,
        "partial": file.partial,
        "unknown": file.unknown,
        "uncompiled": file.uncompiled,
    }
