"""A delta becomes one object per process name, so that one service can be read by itself."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from shmprof.control import Delta
from shmprof.fleet.keys import Stamp, milliseconds, token
from shmprof.profile.encoding import encode_series
from shmprof.profile.frame import Frame
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields

_FRAME = Frame(b"SHMPROFD", 1, "delta")


def stamp_of(delta: Delta) -> Stamp:
    return Stamp(milliseconds(delta.snapshot.taken_at), token(delta.host), delta.id)


def encode_delta(delta: Delta) -> Iterator[tuple[str, bytes]]:
    """Yield keys and objects. They depend only on the delta, so a retry writes the same."""
    snapshot = delta.snapshot
    parts: defaultdict[str, dict[str, list[Any]]] = defaultdict(
        lambda: {"series": [], "losses": []}
    )
    for series in snapshot.series:
        parts[series.source.name]["series"].append(encode_series(series))
    for loss in snapshot.losses:
        parts[loss.source.name]["losses"].append(loss.to_fields())
    head = {"id": delta.id, "host": delta.host}
    times = {"started_at": snapshot.started_at, "taken_at": snapshot.taken_at}
    for name, part in parts.items():
        yield stamp_of(delta).delta(name), _FRAME.encode(head | times | {"name": name} | part)


def open_delta(key: str, data: bytes) -> Fields:
    """An object is valid only under its own key, so that a copy cannot be counted twice."""
    fields = _FRAME.decode(data)
    try:
        at = milliseconds(fields.get("taken_at", float))
        stamp = Stamp(at, token(fields.get("host", str)), fields.get("id", str))
        own = stamp.delta(fields.get("name", str))
    except OverflowError:
        raise MalformedError("its time is out of range") from None
    if own != key:
        raise MalformedError(f"it is a copy of {own}")
    return fields
