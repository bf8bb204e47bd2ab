"""How far a daemon's counts have been pushed to a store."""

from dataclasses import dataclass

from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.record import Record

MAX_TEXT = 4096


def text_field(fields: Fields, name: str) -> str:
    text = fields.get(name, str)
    if not 0 < len(text.encode()) <= MAX_TEXT or "\0" in text:
        raise MalformedError(f"field {name!r} must have 1 to {MAX_TEXT} bytes", "Choose another.")
    return text


@dataclass(frozen=True)
class Cursor(Record):
    """
    `name` identifies a store, and `place` is its location for display. The store has everything
    that ran before `pushed_at`. `pending` counts the deltas that are cut but not yet delivered.
    """

    owner: int
    name: str
    place: str
    pushed_at: float | None
    pending: int
