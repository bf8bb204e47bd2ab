"""What an export has to say about its own result."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Remarks:
    """`gaps` are counts that are missing or wrong, and fail a strict export. `notes` do not."""

    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def some_of(items: Iterable[str], most: int = 5) -> str:
    items = list(items)
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
