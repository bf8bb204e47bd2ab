"""How far a daemon's counts have been pushed to a store."""

from dataclasses import asdict, dataclass
from typing import Any

from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields

MAX_TEXT = 4096


def text_field(fields: Fields, name: str) -> str:
    text = fields.get(name, str)
    if not 0 < len(text.encode()) <= MAX_TEXT or "\0" in text:
        raise MalformedError(f"field {name!r} has 1 to {MAX_TEXT} bytes", "Choose another.")
    return text


@dataclass(frozen=True)
class Cursor:
    """
    `name` identifies a store, and `place` tells people where that is. All that ran before
    `pushed_at` has arrived there. `pending` deltas have been cut and not yet delivered.
    """

    owner: int
    name: str
    place: str
    pushed_at: float | None
    pending: int

    @classmethod
    def from_fields(cls, fields: Fields) -> "Cursor":
        return cls(
            fields.get("owner", int),
            fields.get("name", str),
            fields.get("place", str),
            fields.optional("pushed_at", float),
            fields.get("pending", int),
        )

    def to_fields(self) -> dict[str, Any]:
        return asdict(self)
