"""What the daemon keeps of an open window, and how it tells a command's processes from others."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from shmprof.daemon.state.region import Region
from shmprof.profile.encoding import decode_series
from shmprof.profile.saved_window import FindLayout, key_of
from shmprof.profile.series import Series, SeriesKey
from shmprof.protocol.fields import Fields
from shmprof.protocol.losses import Loss
from shmprof.protocol.record import Record
from shmprof.protocol.windows import PRIVATE, Command

OURS, THEIRS = 0, 1


@dataclass(frozen=True)
class Scope(Record):
    """
    That of a command's window. `beside` has the tags of the other commands' windows that were open
    at its start. The processes of those, and of windows that start later, are its neighbours.
    """

    tag: str
    owner: int | None  # whose processes it may see, or None for everyone's
    beside: tuple[str, ...]
    command: Command

    @property
    def has_own_process(self) -> bool:
        return self.command.pid is not None

    def account_of(self, region: Region) -> int | None:
        """None for one that is in neither. It is the same for as long as the window is open."""
        if self.owner not in (None, region.owner):
            return None
        if self.tag in region.writer.tags:
            return OURS
        others = region.writer.tags.difference(self.command.within)
        if any(tag.startswith(PRIVATE) for tag in others):
            return None
        if any(tag in self.beside or tag > self.tag for tag in others):
            return None if self.has_own_process else THEIRS
        return OURS


class Encoded(Mapping[SeriesKey, Series]):
    """Decodes a series only on access, because a forgotten series may have lost its manifest."""

    def __init__(self, items: Iterable[Fields], find_layout: FindLayout) -> None:
        self.items_by_key = {key_of(item): item for item in items}
        self._find_layout = find_layout

    def __getitem__(self, key: SeriesKey) -> Series:
        return decode_series(self.items_by_key[key], self._find_layout)

    def __contains__(self, key: object) -> bool:
        return key in self.items_by_key

    def __iter__(self) -> Iterator[SeriesKey]:
        return iter(self.items_by_key)

    def __len__(self) -> int:
        return len(self.items_by_key)

    def put(self, key: SeriesKey, encoded: dict[str, Any]) -> None:
        self.items_by_key[key] = Fields(encoded)

    def forgotten(self, epoch_of: Callable[[SeriesKey], int | None]) -> set[SeriesKey]:
        items = self.items_by_key.items()
        return {key for key, item in items if item.get("epoch", int) != epoch_of(key)}

    def to_list(self) -> list[dict[str, Any]]:
        return [item.values for item in self.items_by_key.values()]


@dataclass
class Account:
    """
    What has run is the present reading, plus `ended`, minus `start`. A plain window reads the saved
    totals too, and needs no `ended`. A command's window reads only regions, however much is saved,
    and so collects those that are folded meanwhile.
    """

    start: Encoded
    ended: Encoded

    @classmethod
    def read(cls, fields: Fields, find_layout: FindLayout) -> "Account":
        lists = (fields.optional(name, list) or [] for name in ("series", "ended"))
        return cls(*(Encoded(map(Fields, items), find_layout) for items in lists))

    def to_fields(self) -> dict[str, Any]:
        return {"series": self.start.to_list(), "ended": self.ended.to_list()}


@dataclass
class OpenWindow:
    """
    `losses` are those from before its start. A command's window has a second account, for its
    neighbours. That counts only if none of the command's own processes attaches, since it is then a
    client, whose server may run in another window.
    """

    accounts: list[Account]
    losses: list[Loss] = field(default_factory=list)
    scope: Scope | None = None
    has_own: bool = False
    forgotten: list[Loss] = field(default_factory=list)  # of counts that were dropped from `ended`

    @classmethod
    def read(cls, fields: Fields, find_layout: FindLayout) -> "OpenWindow":
        losses = list(map(Loss.from_fields, fields.records("losses")))
        ours = Account.read(fields, find_layout)
        if (scope := fields.optional("scope", dict)) is None:
            return cls([ours], losses)
        theirs = Account.read(Fields(fields.get("neighbours", dict)), find_layout)
        has_own = fields.get("has_own", bool)
        forgotten = list(map(Loss.from_fields, fields.records("forgotten")))
        return cls([ours, theirs], losses, Scope.from_fields(Fields(scope)), has_own, forgotten)

    def to_fields(self) -> dict[str, Any]:
        fields = self.accounts[OURS].to_fields()
        if self.scope:
            fields |= {"scope": self.scope.to_fields(), "has_own": self.has_own}
            fields["forgotten"] = [loss.to_fields() for loss in self.forgotten]
            fields["neighbours"] = self.accounts[THEIRS].to_fields()
        return fields | {"losses": [loss.to_fields() for loss in self.losses]}
