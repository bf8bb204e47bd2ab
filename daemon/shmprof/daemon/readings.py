"""What a held region contributes. One that is unreadable costs its own counts, and no others."""

from collections.abc import Iterable

from shmprof.daemon.builds import Builds
from shmprof.daemon.config import Limits
from shmprof.daemon.region import Region
from shmprof.daemon.store import Mark, Store
from shmprof.profile.difference import losses_since
from shmprof.profile.region_reader import Reading, RegionReader, find_losses, read_region
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.losses import Loss, LossKind
from shmprof.protocol.manifest import Layout, Rule
from shmprof.protocol.processes import Process
from shmprof.protocol.region import Entry

_UNREADABLE = (MalformedError, OSError, MemoryError)


class Readings:
    def __init__(self, store: Store, builds: Builds, limits: Limits, boot: str) -> None:
        self._store = store
        self._builds = builds
        self._limits = limits
        self._boot = boot

    def census(self, regions: Iterable[Region]) -> set[Region]:
        """
        Return the regions that nobody can write to any more. Note the births in each and learn its
        manifests, which its children refer to and do not carry.
        """
        ended = set()
        for region in regions:
            if not region.has_writer():
                ended.add(region)
            if region.file is None:
                continue
            try:
                reader = region.reader()
                if header := reader.header():
                    region.births = header.births
                    for entry in reader.entries(header):
                        self._learn(region, reader, entry)
            except _UNREADABLE:
                continue  # the reading reports it
        return ended

    def _learn(self, region: Region, reader: RegionReader, entry: Entry) -> None:
        if entry.manifest and not self._builds.find(region.owner, entry.key):
            room = self._limits.disk_per_user - self._builds.bytes_of(region.owner)
            if entry.manifest_size > min(room, self._limits.manifest_size):
                raise MalformedError("a manifest is larger than the daemon's limits allow")
            region.keys.add(entry.key)
            data = reader.bytes(entry.manifest, entry.manifest_size)
            self._builds.learn(region.owner, entry.key, data, in_region=True)
        if self._builds.find(region.owner, entry.key):
            region.keys.add(entry.key)

    def everything(self, region: Region, ended: bool, for_summer: bool = False) -> Reading:
        """All that the region has counted, or failing that, its last checkpoint and a loss."""
        if region.file is None:
            return self._checkpoint(region, LossKind.UNRECOVERED)
        reader = region.reader()

        def find_layout(entry: Entry) -> Layout:
            self._learn(region, reader, entry)
            if build := self._builds.find(region.owner, entry.key):
                return self._builds.layout(build)
            raise MalformedError("a module has no manifest")

        try:
            reading = read_region(
                reader, region.writer, ended, find_layout, for_summer and region.boot == self._boot
            )
            if not reading.series and self._store.mark(region.id, Mark.CHECKPOINT)[0]:
                raise MalformedError("the region has been wiped")
        except _UNREADABLE as error:
            return self._checkpoint(region, LossKind.DAMAGED, _describe(error))
        if region.boot != self._boot:
            self._raise_to_checkpoint(region, reading)
        reading.losses += self._undelivered(region)
        return reading

    def current(self, region: Region, ended: bool, for_summer: bool = False) -> Reading:
        """What the region has counted since it was last forgotten."""
        floor, forgotten = self._store.mark(region.id, Mark.FLOOR)
        reading = self.everything(region, ended, for_summer and not floor)
        for key, earlier in floor.items():
            if series := reading.series.get(key):
                series.subtract(earlier)
                if not series.has_counted:
                    del reading.series[key]
        if forgotten:
            reading.losses = losses_since(reading.losses, forgotten)
        was_running = not any(loss.kind == LossKind.MARKED for loss in forgotten)
        if was_running and any(
            one.segments[name].any() for one in floor.values() for name in one.layout.marks
        ):
            reading.losses.append(region.writer.loss(LossKind.MARKED))
        return reading

    def glance(self, region: Region, ended: bool) -> tuple[Process, list[Loss]]:
        """What the region's directory says, without reading any counter."""
        entries: list[Entry] = []
        losses = [region.writer.loss(LossKind.UNRECOVERED)]
        if region.file is not None:
            try:
                reader = region.reader()
                header = reader.header()
                entries = reader.entries(header) if header else []
                losses = find_losses(header, entries, region.writer, ended)
                losses += self._undelivered(region)
            except _UNREADABLE as error:
                losses = [region.writer.loss(LossKind.DAMAGED, _describe(error))]
        if losses:
            losses = losses_since(losses, self._store.mark(region.id, Mark.FLOOR)[1])
        writer, sizes = region.writer, {entry.key: entry.words for entry in entries}
        where = (writer.source, writer.pid, region.backing, writer.attached_at)
        return Process(*where, len(sizes), sum(sizes.values())), losses

    def _checkpoint(self, region: Region, kind: LossKind, detail: str = "") -> Reading:
        totals, losses = self._store.mark(region.id, Mark.CHECKPOINT)
        return Reading(totals, [*losses, region.writer.loss(kind, detail)])

    def _raise_to_checkpoint(self, region: Region, reading: Reading) -> None:
        """After a power cut, any page of a file can be older than the last checkpoint."""
        for series in reading.series.values():
            for name, rule in series.layout.rules.items():
                if rule == Rule.AND:  # a page that never reached the disk would read as all run
                    series.segments[name][:] = 0
        for key, saved in self._store.mark(region.id, Mark.CHECKPOINT)[0].items():
            if key in reading.series:
                saved.subtract(reading.series[key])
            reading.series.absorb(saved)
        reading.losses.append(region.writer.loss(LossKind.UNRECOVERED, "the machine restarted"))

    def _undelivered(self, region: Region) -> list[Loss]:
        missing = region.births - region.children
        return [region.writer.loss(LossKind.UNDELIVERED, times=missing)] if missing > 0 else []


def _describe(error: Exception) -> str:
    return error.cause if isinstance(error, MalformedError) else repr(error)
