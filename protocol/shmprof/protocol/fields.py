"""Typed access to untrusted msgpack. Unknown fields are ignored."""

import math
from collections.abc import Iterator
from typing import Any, TypeVar

import msgpack

from shmprof.protocol.errors import MalformedError

T = TypeVar("T")


def pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value)
    return packed


def checked(value: object, kind: type[T], what: str) -> T:
    if type(value) is not kind or (isinstance(value, int) and value < 0):
        expected = "a count" if kind is int else f"of type {kind.__name__}"
        raise MalformedError(f"{what} is missing or not {expected}")
    if isinstance(value, float) and not math.isfinite(value):
        raise MalformedError(f"{what} is not a finite number")
    return value


class Fields:
    """A decoded map. Integers are never negative, and floats are finite."""

    def __init__(self, values: object) -> None:
        self.values: dict[Any, Any] = checked(values, dict, "a map")

    @classmethod
    def unpack(cls, data: bytes | memoryview) -> "Fields":
        try:
            return cls(msgpack.unpackb(data))
        except (ValueError, TypeError, msgpack.UnpackException) as error:
            raise MalformedError("the data is not valid msgpack") from error

    def get(self, name: str, kind: type[T]) -> T:
        return checked(self.values.get(name), kind, f"field {name!r}")

    def optional(self, name: str, kind: type[T]) -> T | None:
        return None if self.values.get(name) is None else self.get(name, kind)

    def list_of(self, name: str, kind: type[T]) -> list[T]:
        return [checked(item, kind, f"an item of {name!r}") for item in self.get(name, list)]

    def map_of(self, name: str, kind: type[T]) -> dict[str, T]:
        return {
            checked(key, str, f"a key of {name!r}"): checked(value, kind, f"a value of {name!r}")
            for key, value in self.get(name, dict).items()
        }

    def records(self, name: str) -> Iterator["Fields"]:
        return map(Fields, self.get(name, list))
