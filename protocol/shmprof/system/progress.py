"""Long loops say how far they are. Nobody listens unless the command line has asked to."""

from collections.abc import Collection, Iterator
from typing import Protocol, TypeVar

T = TypeVar("T")


class Listener(Protocol):
    def __call__(self, items: Collection[T], doing: str) -> Iterator[T]: ...


listeners: list[Listener] = []


def tracked(items: Collection[T], doing: str) -> Iterator[T]:
    return listeners[-1](items, doing) if listeners else iter(items)
