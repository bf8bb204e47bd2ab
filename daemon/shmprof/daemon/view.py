"""What one request may see."""

from collections.abc import Sequence, Set

from shmprof.daemon.region import Region
from shmprof.protocol.losses import Loss
from shmprof.protocol.manifest import Layout
from shmprof.protocol.source import Selector, Source


class View:
    """The regions that a request may see, and which of them have ended."""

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
        self.includes_stored = selector.pid is None
        self.unsaved_losses = list(unsaved_losses)
        self.format: str | None = None
        self.known_builds: Set[str] = frozenset()

    def selecting(self, selector: Selector) -> "View":
        return View(self.owner, selector, self._all_regions, self.ended, self.unsaved_losses)

    def shows(self, source: Source) -> bool:
        return self.owner in (None, source.owner) and self.selector.matches_source(source)

    def shows_build(self, layout: Layout) -> bool:
        return self.format in (None, layout.format) and self.selector.matches_build(layout)
