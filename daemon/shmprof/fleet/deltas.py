"""
A delta becomes one object per process name, so that one service can be read by itself.

The object is a frame (see profile/frame.py) with the magic SHMPROFD. Its map has `id`, `host`,
`name`, `started_at` (nil in a host's first), `taken_at`, `series` and `losses`, as in a snapshot
file, and no manifests. A loss with `times` 0 was counted in an earlier delta and is still going on.
A delta whose key does not follow from its content is a copy, and is refused.

A delta with Python files has version 2, and all others have version 1. In version 2 a series can
have a `template`, which is a template's hash and an index into the delta's `folders`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from shmprof.control import Delta
from shmprof.fleet.keys import Stamp, milliseconds, token
from shmprof.fleet.manifests import filling_fields
from shmprof.fleet.templates import Filling
from shmprof.profile.encoding import encode_series
from shmprof.profile.frame import Frame
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields

# Only a delta that refers to templates has version 2, so the first release reads all others.
_FRAME = Frame(b"SHMPROFD", 2, "delta")
_FIRST_FRAME = _FRAME._replace(version=1)


def stamp_of(delta: Delta) -> Stamp:
    return Stamp(milliseconds(delta.snapshot.taken_at), token(delta.host), delta.id)


def encode_delta(
    delta: Delta, fillings: Mapping[str, Filling] | None = None
) -> Iterator[tuple[str, bytes]]:
    """
    Yield keys and objects. They depend only on the delta, so a retry writes the same. `fillings`
    has the builds whose manifests the store gets as templates.
    """
    snapshot = delta.snapshot
    parts: defaultdict[str, dict[str, list[Any]]] = defaultdict(
        lambda: {"series": [], "losses": []}
    )
    folders: defaultdict[str, dict[bytes, int]] = defaultdict(dict)
    for series in snapshot.series:
        name, filling = series.source.name, (fillings or {}).get(series.layout.build)
        parts[name]["series"].append(encode_series(series) | filling_fields(filling, folders[name]))
    for loss in snapshot.losses:
        parts[loss.source.name]["losses"].append(loss.to_fields())
    head = {"id": delta.id, "host": delta.host, "looks_again": True}
    times = {"started_at": snapshot.started_at, "taken_at": snapshot.taken_at}
    for name, part in parts.items():
        own = {"name": name} | ({"folders": list(folders[name])} if folders[name] else {})
        frame = _FRAME if folders[name] else _FIRST_FRAME
        yield stamp_of(delta).delta(name), frame.encode(head | times | own | part)


def is_from_old_agent(delta: Fields) -> bool:
    """Such an agent assumes for as long as it runs that a manifest, once uploaded, is there."""
    return not delta.optional("looks_again", bool)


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
