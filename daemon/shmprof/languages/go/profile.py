"""Go's text profile, as `go tool covdata textfmt` writes it and `go tool cover` reads it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from shmprof.languages.go.module import Code
from shmprof.profile.arrays import Words


class Row(NamedTuple):
    """A block, with its fields in the order by which Go sorts them."""

    line: int
    end_line: int
    column: int
    end_column: int
    statements: int


class Listed(NamedTuple):
    """A file as a profile names it, and its row in the map."""

    package: str
    label: bytes
    file: int


def blocks_by_file(code: Code, counts: Words) -> dict[Listed, Counter[Row]]:
    columns = (code.package, code.label, code.file)
    places = [
        Listed(code.packages[package], code.labels[label], file)
        for package, label, file in zip(*(one.tolist() for one in columns), strict=True)
    ]
    files: defaultdict[Listed, Counter[Row]] = defaultdict(Counter)
    rows = code.blocks[:, [0, 2, 1, 3, 4]].tolist()
    for owner, row, count in zip(code.owners.tolist(), rows, counts.tolist(), strict=True):
        files[places[owner]][Row(*row)] += count
    return files


def encode_profile(files: dict[tuple[str, bytes], Counter[Row]]) -> bytes:
    """The files are given by package and label."""

    def lines() -> Iterator[bytes]:
        yield b"mode: atomic\n"
        for (_, label), blocks in sorted(files.items()):
            for row, count in sorted(blocks.items()):
                span = row.line, row.column, row.end_line, row.end_column
                yield b"%s:%d.%d,%d.%d %d %d\n" % (label, *span, row.statements, count)

    return b"".join(lines())
