"""Reads the counts of held regions. An unreadable region does not affect the others."""

from collections.abc import Iterable

from shmprof.daemon.config import Limits
from shmprof.daemon.state.builds import Builds
from shmprof.daemon.state.database import StateError
from shmprof.daemon.state.region import Region
from shmprof.daemon.state.totals import Saved, TotalsDatabase
from shmprof.profile.difference import losses_since
from shmprof.profile.region_reader import Reading, RegionReader, find_losses, read_region
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.losses import Loss, LossKind
from shmprof.protocol.manifest import Layout, Rule
from shmprof.protocol.outline import ROUND
from shmprof.protocol.processes import Process
from shmprof.protocol.region import WORD_SIZE, Entry, Header

_UNREADABLE = (MalformedError, OSError, MemoryError)
_MOST_ROUND_WORDS = 64  # a process makes one for each set of roots that it attaches with


class Readings:
    """
    Has no state of its own, but updates what each region holds of its modules. Only the counting
    thread may use it.
    """

    def __init__(self, totals: TotalsDatabase, builds: Builds, limits: Limits, boot: str) -> None:
        self._totals = totals
        self._builds = builds
        self._limits = limits
        self._boot = boot

    def inspect(self, regions: Iterable[Region]) -> set[Region]:
        """
        Return the regions that nobody can write to any more. Also record how often each process has
        forked, and load the manifests in its region, since its children refer to those by key.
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
                    region.forks, region.own_pid = header.births, header.pid
                    if header.newest_entry != region.inspected:
                        self._inspect_modules(region, reader, header)
            except _UNREADABLE:
                continue  # `everything` reports this as a loss
        return ended

    def _inspect_modules(self, region: Region, reader: RegionReader, header: Header) -> None:
        builds, round_words, knows_all, entries = {}, [], True, reader.entries(header)
        region.first_entry = entries[1].older_entry if len(entries) > 1 else header.newest_entry
        for entry in entries:
            self._learn(region, reader, entry)
            if not (build := self._builds.find(region.owner, entry.key)):
                knows_all = False
                continue
            try:
                layout = self._builds.layout(build)
            except StateError:
                knows_all = False  # its manifest is damaged, and readers get that error themselves
                continue
            builds[build] = layout.format
            if ROUND in layout.rules and 0 < entry.live <= region.size - 2 * WORD_SIZE:
                round_words.append(entry.live)
        region.builds, region.round_words = builds, round_words[-_MOST_ROUND_WORDS:]
        region.inspected = header.newest_entry if knows_all else 0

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
        """Return all of the region's counts or, if it is unreadable, its checkpoint and a loss."""
        reading = self._read(region, ended, for_summer)
        for series in reading.series.values():
            series.until = region.until
        return reading

    def _read(self, region: Region, ended: bool, for_summer: bool) -> Reading:
        if region.file is None:
            return self._checkpoint(region, LossKind.UNRECOVERED)
        reader = region.reader()

        def find_layout(entry: Entry) -> Layout:
            self._learn(region, reader, entry)
            if build := self._builds.find(region.owner, entry.key):
                return self._builds.layout(build)
            raise MalformedError("a module has no manifest")

        is_this_boot = region.boot == self._boot
        if is_this_boot and not ended:
            region.look_for_threads()
        try:
            reading = read_region(
                reader,
                region.writer,
                ended,
                find_layout,
                for_summer and is_this_boot,
                region.seen_threads,
            )
            if not reading.series and self._totals.saved_reading(region.id, Saved.CHECKPOINT)[0]:
                raise MalformedError("the region has been wiped")
        except _UNREADABLE as error:
            return self._checkpoint(region, LossKind.DAMAGED, _describe(error))
        if not is_this_boot:
            self._raise_to_checkpoint(region, reading)
        reading.losses += self._undelivered(region)
        return reading

    def current(self, region: Region, ended: bool, for_summer: bool = False) -> Reading:
        """What the region has counted since it was last forgotten."""
        floor, forgotten = self._totals.saved_reading(region.id, Saved.FLOOR)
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

    def summarize(self, region: Region, ended: bool) -> tuple[Process, list[Loss]]:
        """Describe the region's process and losses from its directory, without reading counters."""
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
            losses = losses_since(losses, self._totals.saved_reading(region.id, Saved.FLOOR)[1])
        writer, sizes = region.writer, {entry.key: entry.words for entry in entries}
        where = (writer.source, writer.pid, region.backing, writer.attached_at)
        return Process(*where, len(sizes), sum(sizes.values())), losses

    def losses_of_first_module(self, region: Region) -> list[Loss]:
        """A process whose modules are all made at run time records its losses there, or above."""
        try:
            if region.file and (header := (reader := region.reader()).header()):
                entries = reader.entries(header._replace(newest_entry=region.first_entry))
                return find_losses(header, entries, region.writer, final=False)
        except _UNREADABLE as error:
            return [region.writer.loss(LossKind.DAMAGED, _describe(error))]
        return []

    def _checkpoint(self, region: Region, kind: LossKind, detail: str = "") -> Reading:
        totals, losses = self._totals.saved_reading(region.id, Saved.CHECKPOINT)
        return Reading(totals, [*losses, region.writer.loss(kind, detail)])

    def _raise_to_checkpoint(self, region: Region, reading: Reading) -> None:
        """After a power cut, any page of a file can be older than the last checkpoint."""
        for series in reading.series.values():
            for name, rule in series.layout.rules.items():
                if rule == Rule.AND:  # an unwritten page is zero, which would mean that all ran
                    series.segments[name][:] = 0
        for key, saved in self._totals.saved_reading(region.id, Saved.CHECKPOINT)[0].items():
            if key in reading.series:
                saved.subtract(reading.series[key])
            reading.series.absorb(saved)
        reading.losses.append(region.writer.loss(LossKind.UNRECOVERED, "the machine restarted"))

    def _undelivered(self, region: Region) -> list[Loss]:
        missing = region.forks - region.children
        return [region.writer.loss(LossKind.UNDELIVERED, times=missing)] if missing > 0 else []


def _describe(error: Exception) -> str:
    return error.cause if isinstance(error, MalformedError) else repr(error)
