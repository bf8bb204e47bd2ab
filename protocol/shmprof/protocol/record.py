"""Converting dataclasses to and from the msgpack maps that messages and files hold."""

import functools
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Self, TypeVar, get_args, get_origin, get_type_hints

from shmprof.protocol.fields import Fields

T = TypeVar("T")
OPTIONAL = object()

# One function reads an attribute from a map, and the other returns the fields for its value.
_Codec = tuple[Callable[[Fields], Any], Callable[[Any], dict[str, Any]]]


class Record:
    """
    Each attribute becomes a field of the same name, in order, with the type that its annotation
    gives. Every field is required, even if the attribute has a default, except as listed here:

    `X | None`                          the field may be nil or absent
    `tuple[X, ...]`, `list[SomeRecord]` a list of plain values, or of maps
    `tuple[tuple[str, str], ...]`       a map, whose pairs are read in sorted order
    `Annotated[tuple[...], OPTIONAL]`   a field that is nil or absent is read as an empty tuple
    `SomeRecord`                        its fields are merged into this map
    `Annotated[SomeRecord, "key"]`      its fields form a map of their own under that key
    """

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        return decode(cls, fields)

    def to_fields(self) -> dict[str, Any]:
        return encode(self)


def decode(kind: Callable[..., T], fields: Fields) -> T:
    """Raises MalformedError if a field is missing or has the wrong type."""
    return kind(*[read(fields) for _, (read, _) in _codecs(kind)])


def encode(record: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, (_, write) in _codecs(record.__class__):
        fields |= write(getattr(record, name))
    return fields


@functools.cache
def _codecs(kind: Any) -> list[tuple[str, _Codec]]:
    hints = get_type_hints(kind, include_extras=True)
    return [(name, _codec(name, annotation)) for name, annotation in hints.items()]


def _codec(key: str, kind: Any) -> _Codec:
    origin, (item, *extras) = get_origin(kind), get_args(kind) or (kind,)
    if origin is Annotated:
        (read, write), (extra,) = _codec(key, item), extras
        if extra is OPTIONAL:
            return lambda fields: () if fields.values.get(key) is None else read(fields), write
        return lambda fields: read(Fields(fields.get(extra, dict))), lambda one: {extra: write(one)}
    if origin is UnionType:
        return lambda fields: fields.optional(key, item), lambda value: {key: value}
    if origin is list:
        return (
            lambda fields: [decode(item, one) for one in fields.records(key)],
            lambda records: {key: [encode(one) for one in records]},
        )
    if item == tuple[str, str]:
        return (
            lambda fields: tuple(sorted(fields.map_of(key, str).items())),
            lambda pairs: {key: dict(pairs)},
        )
    if origin is tuple:
        return lambda fields: tuple(fields.list_of(key, item)), lambda items: {key: list(items)}
    if hasattr(kind, "from_fields"):
        return kind.from_fields, encode
    if kind is str:  # The value may be a member of a StrEnum, which is written as its text.
        return lambda fields: fields.get(key, str), lambda text: {key: str(text)}
    return lambda fields: fields.get(key, kind), lambda value: {key: value}
