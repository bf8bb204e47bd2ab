"""
Counts that a process gives for a window itself.

A test runner has hundreds of modules, and a test uses few. The process can find those in far less
time than the daemon would take to read them all, twice for each test.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shmprof.daemon.state.builds import Builds
from shmprof.daemon.state.region import Region
from shmprof.profile.saved_window import Member
from shmprof.profile.series import Series, SeriesKey
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import Rule
from shmprof.protocol.windows import Window, check_window_name

_PAIR = np.dtype([("slot", "<u8"), ("count", "<u8")])


def reported_series(
    fields: Fields, regions: Sequence[Region], builds: Builds, now: float
) -> Iterator[Series]:
    """A module that none of the process's regions has is a loss of that region already."""
    if not regions or fields.optional("keys", list) is None:
        return
    writer = regions[-1].writer
    keys, changes = fields.list_of("keys", bytes), fields.list_of("changes", bytes)
    if len(set(keys)) != len(changes) or any(len(one) % _PAIR.itemsize for one in changes):
        raise MalformedError("reported counts must be pairs of words, for each module once")
    for key, change in zip(keys, changes, strict=False):
        build = builds.find(writer.source.owner, key)
        if not build or not any(build in region.builds for region in regions):
            continue
        layout, pairs = builds.layout(build), np.frombuffer(change, _PAIR)
        (segment, rule), *others = layout.rules.items()
        if others or rule != Rule.SUM or pairs["slot"].max(initial=0) >= layout.words:
            raise MalformedError("reported counts do not fit their module")
        words = np.zeros(layout.words, np.uint64)
        np.add.at(words, pairs["slot"].astype(np.intp), pairs["count"])
        yield Series(writer.source, layout, {segment: words}, writer.attached_at, until=now)


def reported_members(regions: Sequence[Region], format: str | None) -> dict[SeriesKey, Member]:
    members: dict[SeriesKey, Member] = {}
    for region in regions:
        source, since = region.writer.source, region.writer.attached_at
        keys = (SeriesKey(source, build) for build, own in region.builds.items() if own == format)
        members |= {key: Member(key, since, (), True) for key in keys}
    return members


def as_reported(window: Window, fields: Fields) -> Window:
    """A window that was open for longer than its test takes the test's name and start."""
    window = replace(window, file=fields.optional("file", str), doubt=fields.optional("doubt", str))
    if (name := fields.optional("name", str)) is None:
        return window
    started_at = fields.get("started_at", float)
    return replace(window, name=check_window_name(name), started_at=started_at, serves=None)
