"""Which Python files a report has, and which version of each."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from shmprof.formats.lines import PathRules
from shmprof.formats.python import sources
from shmprof.formats.python.module import Process, SourceFile, decode
from shmprof.formats.remarks import Remarks, some_of, unreadable
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError


class Selected(NamedTuple):
    """`path` is after the rules. `is_on_disk` says that the file there has the text that ran."""

    path: str
    file: SourceFile
    is_on_disk: bool


def select_files(snapshot: Snapshot, rules: PathRules, remarks: Remarks) -> list[Selected]:
    """
    Versions of a file are never merged. A report gets the one that is on disk, or else the one that
    appeared last. It also gets the files that should have been measured and never ran.
    """
    versions: dict[str, dict[bytes, SourceFile]] = {}
    roots: set[str] = set()
    has_default_scope = False
    modules = list(_decode_all(snapshot, remarks))
    with_arcs = {
        one.arcs is not None for one in modules if isinstance(one, SourceFile) and one.has_run
    }
    for module in modules:
        if isinstance(module, Process):
            roots.update(module.roots or ())
            has_default_scope |= module.roots is None
        else:
            known = versions.setdefault(rules.map(module.path), {})
            if known.setdefault(module.digest, module) is not module:
                known[module.digest].add(module)

    selected = {path: _choose(path, known) for path, known in versions.items()}
    if has_default_scope:
        roots.update(filter(None, map(_top_package, selected.values())))
    for root in sorted(roots):
        for path in sources.files_below(top := rules.map(root)):
            recorded = os.path.normpath(os.path.join(root, os.path.relpath(path, top)))
            is_new = (mapped := rules.map(recorded)) not in selected and rules.keeps(recorded)
            if is_new and (file := sources.never_run(recorded, path)):
                selected[mapped] = Selected(mapped, file, True)

    if len(with_arcs) > 1:
        remarks.notes.append(
            "only some processes recorded Python's branches, so none are given. Choose those that "
            "did with --name or --label"
        )
    for one in selected.values():
        one.file.arcs = Counter(one.file.arcs) if with_arcs == {True} else None

    kept = sorted(path for path, one in selected.items() if rules.keeps(one.file.path))
    if edited := [path for path in kept if len(versions.get(path, ())) > 1]:
        remarks.gaps.append(
            "these files ran in several versions, and all but the one on disk, or else the latest, "
            f"are left out: {some_of(edited)}. Choose another with --label or --build"
        )
    return [selected[path] for path in sorted(selected)]


def _decode_all(snapshot: Snapshot, remarks: Remarks) -> Iterator[Process | SourceFile]:
    for series in snapshot.by_build():
        try:
            yield decode(series, snapshot.manifests[series.layout.build])
        except ShmprofError as error:
            remarks.gaps.append(f"left out: {unreadable(series, error)}")


def _choose(path: str, versions: dict[bytes, SourceFile]) -> Selected:
    if file := versions.get(sources.digest_of(path) or b""):
        return Selected(path, file, True)
    return Selected(path, max(versions.values(), key=lambda file: file.since), False)


def _top_package(one: Selected) -> str | None:
    levels = sources.levels_of_package(one.path)
    return os.path.normpath(os.path.join(one.file.path, *[".."] * levels)) if levels else None


def note_late_attach(paths: list[str], treatment: str, remarks: Remarks) -> None:
    if paths:
        remarks.notes.append(
            f"a process attached after it had imported {some_of(paths)}. Which lines those "
            f"imports and the calls under way had run is unknown, and {treatment}. All other lines "
            "count from the attach on"
        )
