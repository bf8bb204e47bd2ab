"""Columns of text that stay whole in a pipe."""

from collections.abc import Container, Iterator, Sequence

from shmprof.protocol.text import printable


def table(
    headings: Sequence[str], rows: Sequence[Sequence[str | int]], right: Container[int] = ()
) -> Iterator[str]:
    """Columns of numbers are aligned to the right, and so are those in `right`."""
    cells = [[printable(str(value)) for value in row] for row in [headings, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = [
        ">" if isinstance(value, int) or at in right else "<" for at, value in enumerate(rows[0])
    ]
    for row in cells:
        padded = (
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        )
        yield "  ".join(padded).rstrip()
