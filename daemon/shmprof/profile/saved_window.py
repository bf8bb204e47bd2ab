"""
A stopped window, as the daemon and snapshot files keep it. Its parts are decoded when needed.

In a snapshot file, each of `windows` has the fields of shmprof.protocol.windows.Window, the
position of its `roster` in `rosters`, and `reading`, a packed map of the `series` that counted and
of `losses`.

A roster is a packed map with the list `series`. For each series that was there during a window, it
has `owner`, `name`, `labels`, `build`, `since`, `paths`, and `was_seen`, which says that it ran
until the stop. In a command's window, `since` leaves out the processes that had ended before the
window started.
"""

import functools
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgpack
import numpy as np

from shmprof.profile.encoding import decode_series
from shmprof.profile.series import Series, SeriesKey
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields, checked, pack
from shmprof.protocol.losses import Loss
from shmprof.protocol.manifest import Layout
from shmprof.protocol.source import Source
from shmprof.protocol.windows import Window

FindLayout = Callable[[str], Layout]


def key_of(fields: Fields) -> SeriesKey:
    return SeriesKey(Source.from_fields(fields), fields.get("build", str))


class Member(NamedTuple):
    """Windows share rosters, so it omits `until`. An idle member that was seen ran to the stop."""

    key: SeriesKey
    since: float
    paths: tuple[bytes, ...]
    was_seen: bool

    @classmethod
    def of(cls, series: Series) -> "Member":
        return cls(series.key, series.since, series.paths, bool(series.until))

    def to_fields(self) -> dict[str, Any]:
        place = {"build": self.key.build, "since": self.since, "paths": list(self.paths)}
        return self.key.source.to_fields() | place | {"was_seen": self.was_seen}


@dataclass(frozen=True, eq=False)
class Roster:
    """All the series whose processes were there during a window, whether they counted or not."""

    packed: bytes

    @classmethod
    def of(cls, members: Iterable[Member]) -> "Roster":
        return cls(pack({"series": sorted((one.to_fields() for one in members), key=pack)}))

    @functools.cached_property
    def members(self) -> list[Member]:
        return [
            Member(
                key_of(one),
                one.get("since", float),
                tuple(one.list_of("paths", bytes)),
                bool(one.optional("was_seen", bool)),
            )
            for one in Fields.unpack(self.packed).records("series")
        ]

    @functools.cached_property
    def builds(self) -> frozenset[str]:
        records = Fields.unpack(self.packed).records("series")
        return frozenset(one.get("build", str) for one in records)


@dataclass(frozen=True)
class SavedWindow:
    """`reading` is a packed map of the `series` in which something ran, and of the `losses`."""

    window: Window
    roster: Roster
    reading: bytes

    @classmethod
    def of(
        cls, window: Window, roster: Roster, series: list[dict[str, Any]], losses: Iterable[Loss]
    ) -> "SavedWindow":
        reading = {"series": series, "losses": [loss.to_fields() for loss in losses]}
        return cls(window, roster, pack(reading))

    def head(self) -> tuple[int, list[Loss]]:
        """How many series have counted, and the losses. It skips the series, which is quick."""
        unpacker, counted, losses = msgpack.Unpacker(max_buffer_size=len(self.reading)), 0, None
        try:
            unpacker.feed(self.reading)
            for _ in range(unpacker.read_map_header()):
                if (name := unpacker.unpack()) == "losses":
                    losses = unpacker.unpack()
                    continue
                size = unpacker.read_array_header() if name == "series" else 1
                counted += size * (name == "series")
                for _ in range(size):
                    unpacker.skip()
        except (ValueError, TypeError, msgpack.UnpackException) as error:
            raise MalformedError("a window is not valid msgpack") from error
        items = checked(losses, list, "a window's list of losses")
        return counted, [Loss.from_fields(Fields(item)) for item in items]

    def losses(self) -> list[Loss]:
        return self.head()[1]

    def may_have_counted(self, builds: Iterable[str]) -> bool:
        return any(build.encode() in self.reading for build in builds)

    def counted(self, builds: Container[str] | None = None) -> list[Fields]:
        """The encoded series in which something ran, of all builds or of these."""
        items = Fields.unpack(self.reading).records("series")
        return [item for item in items if builds is None or item.get("build", str) in builds]

    def series(self, find_layout: FindLayout) -> Iterator[Series]:
        """Also the idle ones."""
        counted = {key_of(item): item for item in self.counted()}
        for key, since, paths, was_seen in self.roster.members:
            if key in counted:
                yield decode_series(counted[key], find_layout)
                continue
            layout = find_layout(key.build)
            zeros = {name: np.zeros(length, np.uint64) for name, length in layout.lengths.items()}
            until = (self.window.stopped_at or 0.0) * was_seen
            yield Series(key.source, layout, zeros, since, paths=paths, until=until)


def narrow(
    windows: Iterable[SavedWindow],
    shows: Callable[[Source], bool],
    shows_build: Callable[[str], bool],
) -> Iterator[SavedWindow]:
    """Each window with only some of its series."""

    def is_shown(key: SeriesKey) -> bool:
        return shows(key.source) and shows_build(key.build)

    @functools.cache
    def narrowed(roster: Roster) -> Roster:
        kept = [one for one in roster.members if is_shown(one.key)]
        return roster if len(kept) == len(roster.members) else Roster.of(kept)

    for one in windows:
        losses = one.losses()
        if narrowed(one.roster) is one.roster and all(shows(loss.source) for loss in losses):
            yield one
            continue
        series = [item.values for item in one.counted() if is_shown(key_of(item))]
        losses = [loss for loss in losses if shows(loss.source)]
        new = SavedWindow.of(one.window, narrowed(one.roster), series, losses)
        yield replace(new, window=replace(one.window, size=len(new.reading)))


def builds_of(windows: Iterable[SavedWindow]) -> set[str]:
    return {build for roster in {one.roster for one in windows} for build in roster.builds}


def encode_windows(windows: Sequence[SavedWindow]) -> dict[str, Any]:
    numbers: dict[bytes, int] = {}
    items = [
        one.window.to_fields()
        | {"roster": numbers.setdefault(one.roster.packed, len(numbers)), "reading": one.reading}
        for one in windows
    ]
    return {"rosters": list(numbers), "windows": items} if items else {}


def decode_windows(fields: Fields) -> list[SavedWindow]:
    if fields.optional("windows", list) is None:
        return []
    rosters, windows = list(map(Roster, fields.list_of("rosters", bytes))), []
    for item in fields.records("windows"):
        window, number = Window.from_fields(item), item.get("roster", int)
        if number >= len(rosters) or window.stopped_at is None:
            raise MalformedError("a window has no roster, or has not been stopped")
        windows.append(SavedWindow(window, rosters[number], item.get("reading", bytes)))
    return windows
