"""
Which functions are the same, in one build and across builds.

In one build, the instances of a template are one definition. Across builds, a function is known by
its plain name and by the path of its file within its project. Of two builds, the newer is the one
that first attached later, and a release's number in a binary's name does not make another program.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from shmprof.mapping.coverage import Function
from shmprof.mapping.demangling import base_name, demangle
from shmprof.mapping.listing import Located

# Rust names a generic function that nothing uses with `_` for its types. A Python function gets its
# line after its name if another in its file has the same name. fleet/sql/totals.sql repeats the
# first of these for rows that have no identity.
_VARYING_END = re.compile(r"::<.*>$|@\d+$")
# fleet/sql/never-run.sql repeats this.
_MAIN = re.compile(r"(\w+::)?main")


class Identified(NamedTuple):
    """
    With `project_path`, `identity` is the same in all builds, and `definition` is the same for all
    instances of a template in one version of the file. A dependency has no `project_path`.
    """

    source_path: str = ""
    project_path: str = ""
    identity: str = ""
    definition: str = ""
    line: int = 0


def plain_name(symbol: str) -> str:
    name = demangle(symbol)
    return _VARYING_END.sub("", name) if "<" in name or "@" in name else name


def is_main(symbol: str) -> bool:
    return "main" in symbol and bool(_MAIN.fullmatch(plain_name(symbol)))


def identities(functions: Sequence[Function | Located]) -> list[str]:
    """
    The name by which each of a file's functions is known in other builds. Namesakes on different
    lines, such as a property's getter and setter, are numbered from the second on.
    """
    lines: dict[str, dict[int, int]] = {}
    names = []
    for one in functions:
        known = lines.setdefault(name := plain_name(one.symbol), {})
        number = known.setdefault(one.line, len(known) + 1)
        names.append(name if number == 1 else f"{name} #{number}")
    return names


def definitions(functions: Sequence[Function]) -> Iterator[list[Function]]:
    """The instances of each definition. The functions must be in order, as a file has them."""
    for _, on_line in itertools.groupby(functions, lambda one: one.line):
        if len(instances := list(on_line)) == 1:
            yield instances
            continue
        groups: dict[str, list[Function]] = {}
        for one in instances:
            groups.setdefault(base_name(one.symbol), []).append(one)
        yield from groups.values()


def identify(functions: Iterable[Located]) -> Iterator[tuple[Located, Identified]]:
    """Spell out both rules for all the functions of a build, for readers that compare texts."""
    ordered = sorted(functions, key=lambda one: (one.file, one.line, one.symbol))
    for file, group in itertools.groupby(ordered, lambda one: one.file):
        own, version = list(group), file.digest.hex()[:12]
        for one, identity in zip(own, identities(own), strict=True):
            definition = f"{version}:{one.line}:{base_name(one.symbol)}"
            yield one, Identified(file.path, file.name, identity, definition, one.line)
