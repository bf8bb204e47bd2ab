"""The answer to `status`."""

from dataclasses import dataclass

from shmprof.protocol.cursors import Cursor
from shmprof.protocol.record import Record


@dataclass(frozen=True)
class Status(Record):
    """
    `is_saving` is false while folds or checkpoints fail. The other fields cover what the caller may
    read. `stored_series` counts both series and losses, as `limits.series_per_user` does.
    """

    started_at: float
    is_saving: bool
    stored_series: int
    stored_bytes: int
    cursors: list[Cursor]
