"""
Finds the processes that announced files to measure, and have none.

One such process alone is no loss: a server's master and a command's helpers run none of its code.
So the loss belongs to a name and its labels. It is worked out for each snapshot and never saved,
because the first file ends it.
"""

import mmap
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from shmprof.daemon.counting.view import View
from shmprof.daemon.state.database import StateError
from shmprof.daemon.state.region import Region
from shmprof.profile.series import Series
from shmprof.protocol.losses import MAX_PIDS, Loss, LossKind
from shmprof.protocol.manifest import Layout
from shmprof.protocol.outline import EXPECTS_ANY, EXPECTS_OWN, ROUND
from shmprof.protocol.region import WORD_SIZE
from shmprof.protocol.source import Source

# A restarted service gets this many seconds to reach its first file.
_START_UP = 3.0
_REMEDY = "name the code's directory or package as its source"


@dataclass
class _Modules:
    """What some modules announce by format, and the formats of the others."""

    expected: dict[str, int] = field(default_factory=dict)
    present: set[str] = field(default_factory=set)
    since: float = 0.0

    def add(self, layout: Layout, since: float) -> None:
        if ROUND not in layout.rules:
            self.present.add(layout.format)
        elif (pages := layout.words * WORD_SIZE // mmap.PAGESIZE) in (EXPECTS_OWN, EXPECTS_ANY):
            self.expected[layout.format] = min(pages, self.expected.get(layout.format, pages))
            self.since = max(self.since, since)


def noting_unmeasured(
    series: Iterable[Series], view: View, layout_of: Callable[[str], Layout], losses: list[Loss]
) -> Iterator[Series]:
    """Pass on all the series of a view, and then add to `losses`."""
    sources: defaultdict[Source, _Modules] = defaultdict(_Modules)
    for one in series:
        sources[one.source].add(one.layout, one.since)
        yield one
    running: defaultdict[Source, dict[Region, _Modules]] = defaultdict(dict)
    for region in (one for one in view.regions if one.round_words and one not in view.ended):
        own = running[region.writer.source][region] = _Modules()
        for layout in _layouts(region, layout_of):  # a forgotten series is in no reading
            for modules in (own, sources[region.writer.source]):
                modules.add(layout, region.writer.attached_at)

    anywhere = {(one.owner, one.labels, kind) for one in sources for kind in sources[one].present}
    for source, modules in sources.items():
        for kind, expected in modules.expected.items():
            if kind in modules.present:
                is_lost = _has_stopped(running[source], kind)
            else:
                is_helper = (source.owner, source.labels, kind) in anywhere
                is_lost = expected == EXPECTS_OWN or not is_helper
            if is_lost:
                pids = tuple(filter(None, (one.writer.pid for one in running[source])))[-MAX_PIDS:]
                losses.append(Loss(source, LossKind.UNMEASURED, modules.since, 1, pids, _REMEDY))


def _layouts(region: Region, layout_of: Callable[[str], Layout]) -> list[Layout]:
    try:
        return [layout_of(build) for build in region.builds]
    except StateError:
        return []  # a manifest is damaged, and readers get that error themselves


def _has_stopped(running: dict[Region, _Modules], kind: str) -> bool:
    """Earlier processes had files. One that has forked may be about to replace its workers."""
    started = time.time() - _START_UP
    return not any(kind in own.present for own in running.values()) and any(
        kind in own.expected and own.since < started and not (region.forks or region.is_pool)
        for region, own in running.items()
    )
