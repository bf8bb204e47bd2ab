"""The Python files that should have been measured, and that no process imported."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from shmprof.languages.python.module import Process
from shmprof.mapping.build_map import Part
from shmprof.mapping.checkout import Checkout
from shmprof.mapping.moves import Move
from shmprof.mapping.remarks import LeftOut, Remarks, some_of
from shmprof.mapping.selection import Selection
from shmprof.profile.series import Series
from shmprof.protocol.source import Source

if TYPE_CHECKING:
    from shmprof.languages.python.conventions import ProjectConventions

_PACKAGE = "__init__.py"


def find_unseen(
    selection: Selection,
    processes: Sequence[tuple[Series, Process]],
    parts: Mapping[Source, Sequence[Part]],
    remarks: Remarks,
    conventions: "ProjectConventions | None",
) -> dict[str, bytes]:
    """
    Their texts by path. They are under the processes' roots, or for a process that had none, in the
    packages of the files that ran. `parts` are those files, by the source that ran them. With
    conventions, their `source` takes the place of those packages.
    """
    tops = _place_roots(selection, processes, parts, remarks)
    if any(one.roots is None for _, one in processes):
        places = {selection.places[part] for own in parts.values() for part in own}
        named = conventions.tops if conventions else []
        if not named and (selection.rules.lists_all or not conventions):
            named = list(_top_packages(selection, places))
        tops |= {top: top for top in named}
    known, paths = {os.path.realpath(one.path) for one in selection.choices}, []
    known |= {os.path.realpath(one.path) for one in selection.unmatched}
    for top, root in sorted(tops.items()):
        found = {path for path in selection.files_below(top) if path.endswith(".py")}
        for path in sorted(sorted(found), key=os.path.islink):
            real = os.path.realpath(path)
            if real in known or not selection.filter.keeps(path, root + path[len(top) :]):
                continue
            if not conventions or conventions.lists(path, top, found):
                known.add(real)
                paths.append(path)
    return {path: text for path, text in selection.read(paths).items() if text is not None}


def outside_roots(
    selection: Selection,
    processes: Sequence[tuple[Series, Process]],
    parts: Mapping[Source, Sequence[Part]],
) -> Callable[[str], bool]:
    """
    A test for the Python files that are surely under no process's root. A root that was not found
    in the checkout may be an installed copy of any directory there that has its name.
    """
    lost, checkout = Remarks(), selection.checkout
    tops = _place_roots(selection, processes, parts, lost)
    if lost.gaps or not (tops and checkout) or any(one.roots is None for _, one in processes):
        return lambda path: False
    own = tuple(top + "/" for top in tops)
    copies = {os.path.basename(top) for top in tops if not _is_in_project(top, checkout)}
    return lambda path: (
        path.endswith(".py")
        and not (path + "/").startswith(own)
        and copies.isdisjoint((checkout.name_of(path) or "").split("/"))
    )


def _is_in_project(top: str, checkout: Checkout) -> bool:
    """An environment or a build directory can lie in the checkout, and be no part of it."""
    return any((checkout.path_of(name) + "/").startswith(top + "/") for name in checkout.names)


def _place_roots(
    selection: Selection,
    processes: Sequence[tuple[Series, Process]],
    parts: Mapping[Source, Sequence[Part]],
    remarks: Remarks,
) -> dict[str, str]:
    """Each root by its place. It goes where its files have gone, or else its process's others."""
    exists = functools.cache(lambda top: any(selection.files_below(top)) or os.path.isdir(top))
    move_of = functools.cache(Move.between)

    @functools.cache
    def moves_of(source: Source) -> dict[Move, list[str]]:
        moves = defaultdict(list)
        for part in parts.get(source, ()):
            moves[move_of(part.file.path, selection.places[part])].append(part.file.path + "/")
        return moves

    tops: dict[str, str] = {}
    missing: dict[str, list[str]] = {}  # of the newest process of each name
    for series, process in sorted(processes, key=lambda one: one[0].since):
        missing[series.source.name] = []
        for root in process.roots or ():
            inside = root.rstrip("/") + "/"
            ranks = {
                move.apply(inside).rstrip("/"): (sum(p.startswith(inside) for p in own), len(own))
                for move, own in moves_of(series.source).items()
                if inside.startswith(move.old)
            }
            places = [*sorted(ranks, key=ranks.__getitem__, reverse=True), root]
            mapped = selection.rules.map(root)
            if top := next(filter(exists, places if mapped == root else [mapped]), None):
                tops[top] = root
            else:
                missing[series.source.name].append(root)
    lost = {root for own in missing.values() for root in own} - {*tops.values()}
    if lost := {root for root in lost if selection.filter.may_keep_below(root)}:
        remarks.gaps.append(
            LeftOut(
                f"any files that were never imported from {some_of(sorted(lost))}, which was to be "
                "measured and is not found. Say where it is now with --path-map"
            )
        )
    return tops


def _top_packages(selection: Selection, paths: Iterable[str]) -> set[str]:
    """The outermost directory above each file up to which all are packages."""
    tops, level = set(), {os.path.dirname(path) for path in paths}
    children: dict[str, set[str]] = {}
    while level:
        texts = selection.read(os.path.join(one, _PACKAGE) for one in level)
        packages = {os.path.dirname(path) for path, text in texts.items() if text is not None}
        packages -= {"", "/"}
        tops |= {top for one in level - packages for top in children.get(one, ())}
        children = {}
        for one in packages:
            children.setdefault(os.path.dirname(one), set()).add(one)
        level = set(children)
    return tops
