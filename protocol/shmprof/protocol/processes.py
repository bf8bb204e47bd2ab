"""The answer to `ps`."""

from dataclasses import dataclass
from typing import Any

from shmprof.protocol.fields import Fields
from shmprof.protocol.losses import Loss
from shmprof.protocol.source import Source


@dataclass(frozen=True)
class Process:
    """A region that someone can still write to. `pid` is as the daemon sees it, or 0."""

    source: Source
    pid: int
    backing: str
    attached_at: float
    modules: int
    counters: int

    @classmethod
    def from_fields(cls, fields: Fields) -> "Process":
        return cls(
            Source.from_fields(fields),
            fields.get("pid", int),
            fields.get("backing", str),
            fields.get("attached_at", float),
            fields.get("modules", int),
            fields.get("counters", int),
        )

    def to_fields(self) -> dict[str, Any]:
        return self.source.to_fields() | {
            "pid": self.pid,
            "backing": self.backing,
            "attached_at": self.attached_at,
            "modules": self.modules,
            "counters": self.counters,
        }


@dataclass(frozen=True)
class Listing:
    processes: list[Process]
    losses: list[Loss]

    @classmethod
    def from_fields(cls, fields: Fields) -> "Listing":
        return cls(
            [Process.from_fields(item) for item in fields.records("processes")],
            [Loss.from_fields(item) for item in fields.records("losses")],
        )

    def to_fields(self) -> dict[str, Any]:
        return {
            "processes": [process.to_fields() for process in self.processes],
            "losses": [loss.to_fields() for loss in self.losses],
        }
