"""How much of a file has run."""

import os
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from shmprof.formats.demangling import base_name
from shmprof.formats.lines import FileLines


class Share(NamedTuple):
    hit: int = 0
    found: int = 0

    @classmethod
    def of(cls, counts: Iterable[int]) -> "Share":
        listed = list(counts)
        return cls(sum(map(bool, listed)), len(listed))

    @property
    def percent(self) -> float | None:
        return 100 * self.hit / self.found if self.found else None

    def __str__(self) -> str:
        """Rounded down, so that only all is 100%."""
        return f"{1000 * self.hit // self.found / 10:.1f}%" if self.found else "-"


class Summary(NamedTuple):
    lines: Share
    functions: Share
    branches: Share

    @classmethod
    def of(cls, file: FileLines) -> "Summary":
        """The instances of a template are one function."""
        if file.stated and not file.wrapped:
            return cls(
                *(Share(*(file.stated.get(x + end, 0) for end in "HF")) for x in ("L", "FN", "BR"))
            )
        functions = calls_by_definition(file).values()
        return cls(*map(Share.of, (file.lines.values(), functions, file.branches.values())))

    @classmethod
    def sum(cls, parts: Iterable["Summary"]) -> "Summary":
        columns = zip(cls(Share(), Share(), Share()), *parts, strict=True)
        return cls(*(Share(*map(sum, zip(*shares, strict=True))) for shares in columns))


def calls_by_definition(file: FileLines) -> Counter[tuple[int, str]]:
    """By line and base name."""
    calls: Counter[tuple[int, str]] = Counter()
    for (line, name), count in file.functions.items():
        calls[line, base_name(name)] += count
    return calls


def branches_by_line(file: FileLines) -> dict[int, list[int]]:
    branches: dict[int, list[int]] = {}
    for (line, _, _), count in sorted(file.branches.items()):
        branches.setdefault(line, []).append(count)
    return branches


def common_root(paths: Iterable[str]) -> str:
    """The current directory if they are all in it, which is where other tools look for them."""
    directories = [os.path.dirname(os.path.abspath(path)) for path in paths]
    root, here = os.path.commonpath(directories or ["/"]), os.getcwd()
    return here if here != "/" and os.path.commonpath([root, here]) == here else root
