"""The answer to `status`."""

from dataclasses import asdict, dataclass
from typing import Any

from shmprof.protocol.cursors import Cursor
from shmprof.protocol.fields import Fields


@dataclass(frozen=True)
class Status:
    """
    `is_saving` is false while folds or checkpoints fail. The rest covers what the caller may read:
    `stored_series` counts series and losses, as the limit of that name does.
    """

    started_at: float
    is_saving: bool
    stored_series: int
    stored_bytes: int
    cursors: list[Cursor]

    @classmethod
    def from_fields(cls, fields: Fields) -> "Status":
        return cls(
            fields.get("started_at", float),
            fields.get("is_saving", bool),
            fields.get("stored_series", int),
            fields.get("stored_bytes", int),
            [Cursor.from_fields(item) for item in fields.records("cursors")],
        )

    def to_fields(self) -> dict[str, Any]:
        return asdict(self)
