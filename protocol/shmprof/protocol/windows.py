"""A named period, of which a daemon keeps what ran."""

from dataclasses import dataclass
from typing import Any

from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.source import Selector

MAX_NAME = 4096


def check_window_name(name: str) -> str:
    if not 0 < len(name.encode(errors="replace")) <= MAX_NAME or "\0" in name:
        raise MalformedError(f"a window's name has 1 to {MAX_NAME} bytes", "Choose another.")
    return name


@dataclass(frozen=True)
class Window:
    """`stopped_at` is None while it is open. `size` is the bytes that the daemon stores for it."""

    name: str
    selector: Selector
    started_at: float
    stopped_at: float | None
    size: int

    @classmethod
    def from_fields(cls, fields: Fields) -> "Window":
        return cls(
            fields.get("name", str),
            Selector.from_fields(Fields(fields.get("select", dict))),
            fields.get("started_at", float),
            fields.optional("stopped_at", float),
            fields.get("size", int),
        )

    def to_fields(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "select": self.selector.to_fields(),
            "started_at": self.started_at,
            "stopped_at": self.stopped_at,
            "size": self.size,
        }
