"""
A cursor is the daemon's record of how far its counts have been pushed to one destination.
docs/control.md has the steps by which an agent delivers each count once.

The answer to `pending` is a delta, which is what ran between two cuts. It is a map of `id` (32 hex
digits), `host`, and `snapshot`, a snapshot file as bytes. A delta has a series if that has counted
since the last cut, or if its last process has ended. So while a process is idle, the destination's
`until` stays at the last cut that had counts.

A cut covers all that the caller may read. Users who name the same cursor share it, and each count
goes to whichever of them cuts first.
"""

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
