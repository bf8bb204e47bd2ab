"""Counts by source line, whatever the language, and the lcov file that holds them."""

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from shmprof.protocol.errors import ShmprofError

T = TypeVar("T")

_WRAPPED = 1 << 63

# Macros and generics of Rust's standard library and of dependencies end up in a crate's own map,
# and the inline functions of the system's headers in GCC's.
_DEPENDENCIES = re.compile(
    r"^/rustc/[0-9a-f]+/|/registry/src/|/git/checkouts/|/lib/rustlib/src/|^/usr/src/rustc-"
    r"|^/usr/include/|/include/c\+\+/|/lib/gcc/|/sysroot/usr/include/"
)


@dataclass
class FileLines:
    """
    Functions are keyed by line and name. Branches, by line, block and number. `unknown` lines may
    have run before an attach and have not since, so `lines` lacks them. Unless `is_counted`, a 1
    only says that something ran. `stated` has llvm-cov's own totals, by lcov's names. It counts the
    lines of each function, so those are not the totals of what is listed here.
    """

    lines: Counter[int] = field(default_factory=Counter)
    functions: Counter[tuple[int, str]] = field(default_factory=Counter)
    branches: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    wrapped: int = 0
    unknown: set[int] = field(default_factory=set)
    is_counted: bool = True
    running: set[tuple[int, str]] = field(default_factory=set)  # functions that ran with no call
    stated: dict[str, int] = field(default_factory=dict)

    def checked(self, count: int) -> int:
        """
        A count that was derived by subtraction can be below zero, in a function that was running
        while it was read. It becomes 0, and is tallied in `wrapped`.
        """
        is_valid = 0 <= count < _WRAPPED
        self.wrapped += not is_valid
        return count if is_valid else 0

    def add(self, other: "FileLines") -> None:
        if not self._covers(other):
            self.stated = other.stated if other._covers(self) else {}
        self.lines.update(other.lines)
        self.functions.update(other.functions)
        self.branches.update(other.branches)
        self.wrapped += other.wrapped
        self.unknown = (self.unknown | other.unknown) - self.lines.keys()
        self.is_counted &= other.is_counted
        self.running |= other.running

    def _covers(self, other: "FileLines") -> bool:
        """Whether adding it changes nothing about what there is and what has run."""
        pairs: list[tuple[Counter[Any], Counter[Any]]] = [
            (self.lines, other.lines),
            (self.functions, other.functions),
            (self.branches, other.branches),
        ]
        return all(
            key in ours and (ours[key] or not count)
            for ours, theirs in pairs
            for key, count in theirs.items()
        )


class Lines(dict[str, FileLines]):
    """By source path."""

    def file(self, path: str) -> FileLines:
        return self.setdefault(path, FileLines())


@dataclass(frozen=True)
class PathRules:
    """Paths are mapped first, by the first prefix that fits, and the globs see the result."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    path_map: Sequence[tuple[str, str]] = ()

    def select(self, files: Mapping[str, T]) -> list[tuple[str, T]]:
        """Those that the rules keep, each with its new path."""
        kept = [(self.map(path), file) for path, file in files.items() if self.keeps(path)]
        if not kept:
            example = f", such as {self.map(min(files))}" if files else ""
            raise ShmprofError(
                f"the filters leave none of the {len(files)} files{example}",
                "Change --include or --exclude.",
            )
        return kept

    def keeps(self, recorded: str) -> bool:
        path = self.map(recorded)
        included = (
            _matches(path, self.include) if self.include else not _DEPENDENCIES.search(recorded)
        )
        return included and not _matches(path, self.exclude)

    def map(self, path: str) -> str:
        for old, new in self.path_map:
            prefix = old.rstrip("/") + "/"
            if (path + "/").startswith(prefix):
                return os.path.normpath(os.path.join(new, path[len(prefix) :]))
        return path


def _matches(path: str, globs: Sequence[str]) -> bool:
    """A relative glob may start at any directory, and a directory covers all that is in it."""
    for given in globs:
        glob = os.path.normpath(given)
        starts = [glob] if os.path.isabs(glob) else [glob, f"*/{glob}"]
        if any(fnmatch.fnmatchcase(path, start + end) for start in starts for end in ("", "/*")):
            return True
    return False


def parse_lcov(data: bytes, into: Lines) -> None:
    """Add an lcov file to `into`."""
    file, path = FileLines(), ""
    starts: dict[str, list[int]] = {}

    def count(text: str) -> int:
        return file.checked(0 if text == "-" else int(text))

    for line in os.fsdecode(data).split("\n"):
        kind, _, rest = line.partition(":")
        if kind == "DA":
            number, hits = rest.split(",")[:2]
            file.lines[int(number)] += count(hits)
        elif kind == "BRDA":
            number, block, branch, taken = rest.split(",")
            file.branches[int(number), int(block), int(branch)] += count(taken)
        elif kind == "FN":
            number, _, name = rest.partition(",")
            starts.setdefault(name, []).append(int(number))
        elif kind == "FNDA":
            hits, _, name = rest.partition(",")
            file.functions[starts[name].pop(0), name] += count(hits)
        elif kind == "SF":
            file, starts, path = FileLines(), {}, os.path.normpath(rest)
        elif kind in ("LF", "LH", "FNF", "FNH", "BRF", "BRH"):
            file.stated[kind] = int(rest)
        elif kind == "end_of_record" and into.setdefault(path, file) is not file:
            into[path].add(file)


def encode_lcov(lines: Lines) -> bytes:
    records = (line for path in sorted(lines) for line in _record(path, lines[path]))
    return os.fsencode("".join(f"{line}\n" for line in records))


def _record(path: str, file: FileLines) -> Iterator[str]:
    yield f"SF:{path}".replace("\n", "\\n")
    functions = sorted(file.functions.items())
    yield from (f"FN:{number},{name}" for (number, name), _ in functions)
    yield from (f"FNDA:{count},{name}" for (_, name), count in functions)
    yield from _totals("FN", list(file.functions.values()))
    yield from (f"DA:{number},{count}" for number, count in sorted(file.lines.items()))
    reached = {(number, block) for (number, block, _), taken in file.branches.items() if taken}
    for (number, block, branch), taken in sorted(file.branches.items()):
        yield f"BRDA:{number},{block},{branch},{taken if (number, block) in reached else '-'}"
    yield from _totals("BR", list(file.branches.values()))
    yield from _totals("L", list(file.lines.values()))
    yield "end_of_record"


def _totals(prefix: str, counts: list[int]) -> list[str]:
    return [f"{prefix}F:{len(counts)}", f"{prefix}H:{sum(map(bool, counts))}"]
