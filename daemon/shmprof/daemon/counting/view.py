"""The selection that a request applies to regions and saved series."""

from collections.abc import Mapping, Sequence, Set

from shmprof.daemon.state.region import Region
from shmprof.protocol.losses import Loss
from shmprof.protocol.manifest import Layout
from shmprof.protocol.source import Selector, Source


class View:
    """
    The regions that one request may see, and which of them have ended. The event loop builds it and
    then hands it to the counting thread.
    """

    def __init__(
        self,
        owner: int | None,
        selector: Selector,
        regions: Sequence[Region],
        ended: Set[Region],
        unsaved_losses: Sequence[Loss],
    ) -> None:
        self.owner = owner
        self.selector = selector
        self.ended = ended
        self._all_regions = regions
        self.regions = [
            region
            for region in regions
            if self.shows(region.writer.source)
            and (
                selector.pid is None or (selector.pid == region.writer.pid and region not in ended)
            )
        ]
        self.includes_saved = selector.pid is None
        self.unsaved_losses = list(unsaved_losses)
        self.format: str | None = None
        self.known_builds: Set[str] = frozenset()
        self.with_stamps = False
        self.reads_totals = True
        self.reported: Mapping[Region, str] = {}  # a format whose counts the process gives itself

    def selecting(self, selector: Selector) -> "View":
        return View(self.owner, selector, self._all_regions, self.ended, self.unsaved_losses)

    def with_pools(self) -> list[Region]:
        """Its regions, and the pools in which the selected pid may have a seat."""
        if self.selector.pid is None:
            return self.regions
        pools = (one for one in self._all_regions if one.is_pool and one not in self.regions)
        return self.regions + [one for one in pools if self.shows(one.writer.source)]

    def begin_rounds(self) -> None:
        """Call this after the reading, or a line could report before it and then stay silent."""
        for region in self.regions:
            region.begin_round()

    def shows(self, source: Source) -> bool:
        return self.owner in (None, source.owner) and self.selector.matches_source(source)

    def shows_build(self, layout: Layout) -> bool:
        return self.format in (None, layout.format) and self.selector.matches_build(layout)
