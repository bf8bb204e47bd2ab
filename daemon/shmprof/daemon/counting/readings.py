"""Reads the counts of held regions. An unreadable region does not affect the others."""

import contextlib
from collections.abc import Iterable

from shmprof.daemon.config import Limits
from shmprof.daemon.counting.interludes import Interludes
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
from shmprof.protocol.region import POOL_SEATS, WORD_SIZE, Entry, Header

_UNREADABLE = (MalformedError, OSError, MemoryError)
# A process makes one for each set of roots that it attaches with, and so does each seat.
_MOST_ROUND_WORDS = 4 * POOL_SEATS


class Readings:
    """
    Updates what each region holds of its modules. Reading is what makes a job long, so this also
    owns the interludes. Only the counting thread may use it.
    """

    def __init__(self, totals: TotalsDatabase, builds: Builds, limits: Limits, boot: str) -> None:
        self._totals = totals
        self._builds = builds
        self._limits = limits
        self._boot = boot
        self.interludes = Interludes()

    def inspect(self, regions: Iterable[Region]) -> set[Region]:
        """
        Return the regions that nobody can write to any more. Also record how often each process has
        forked, and load the manifests in its region, since its children refer to those by key.
        """
        ended = set()
        for region in regions:
            self.interludes.offer_pause()
            if not region.has_writer():
                ended.add(region)
            if region.file is None:
                continue
            try:
                reader = region.reader()
                if header := reader.header():
                    region.forks, region.own_pid = header.births, header.pid
                    region.is_pool = bool(header.pool)
                    if header.directory_state != region.inspected:
                        self._inspect_modules(region, reader, header)
            except _UNREADABLE:
                continue  # `everything` reports this as a loss
        return ended

    def count_forks(self, regions: Iterable[Region]) -> dict[Region, int]:
        forks = {}
        for region in (one for one in regions if one.file and not one.is_folded):
            with contextlib.suppress(*_UNREADABLE):
                if (header := region.reader().header()) and header.births:
                    forks[region] = header.births
        return forks

    def _inspect_modules(self, region: Region, reader: RegionReader, header: Header) -> None:
        builds, round_words, knows_all, entries = {}, [], True, reader.entries(header)
        region.first_entry = entries[1].older_entry if len(entries) > 1 else header.newest_entry
        for entry in entries:
            self.interludes.offer_pause()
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
        region.inspected = header.directory_state if knows_all else (0, 0)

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
            if ended and series.levels:
                series.levels = series.levels.all_ended()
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
                self.interludes.offer_pause,
            )
            if not reading.series and self._totals.saved_reading(region.id, Saved.CHECKPOINT)[0]:
                raise MalformedError("the region has been wiped")
        except _UNREADABLE as error:
            return self._checkpoint(region, LossKind.DAMAGED, _describe(error))
        if not is_this_boot:
            self._raise_to_checkpoint(region, reading)
        reading.losses += _undelivered(region, region.forks)
        return reading

    def current(self, region: Region, ended: bool, for_summer: bool = False) -> Reading:
        """What the region has counted since it was last forgotten."""
        floor, forgotten = self._totals.saved_reading(region.id, Saved.FLOOR)
        reading = self.everything(region, ended, for_summer and not floor)
        for key, earlier in floor.items():
            if series := reading.series.get(key):
                series.forget(earlier)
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

    def summarize(self, region: Region, forks: int) -> tuple[list[Process], list[Loss]]:
        """Describe the region's running processes and its losses, without reading counters."""
        ended = not region.has_writer()
        if (losses := region.final_losses) is None:
            losses = _read_directory(region, ended)
            region.final_losses = losses if ended else None
        if losses := losses + _undelivered(region, forks):
            losses = losses_since(losses, self._totals.saved_reading(region.id, Saved.FLOOR)[1])
        source, rest = region.writer.source, (region.backing, region.writer.attached_at)
        pids = [] if ended else region.pids()
        return [Process(source, pid, *rest, *region.module_sizes) for pid in pids], losses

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
        for series in totals.values():  # these values are no longer the present ones
            series.levels = series.levels and series.levels.all_ended()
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
                saved.levels = None  # the file's own are kept
            reading.series.absorb(saved)
        reading.losses.append(region.writer.loss(LossKind.UNRECOVERED, "the machine restarted"))


def _read_directory(region: Region, ended: bool) -> list[Loss]:
    """Return the losses, and bring `module_sizes` up to date."""
    if region.file is None:
        return [region.writer.loss(LossKind.UNRECOVERED)]
    try:
        reader = region.reader()
        header = reader.header()
        if header and not ended and header.directory_state != region.listed:
            sizes = {entry.key: entry.words for entry in reader.entries(header)}
            region.module_sizes = len(sizes), sum(sizes.values())
            region.listed = header.directory_state
        return find_losses(header, reader.linked(header) if header else [], region.writer, ended)
    except _UNREADABLE as error:
        return [region.writer.loss(LossKind.DAMAGED, _describe(error))]


def _undelivered(region: Region, forks: int) -> list[Loss]:
    missing = forks - region.children
    return [region.writer.loss(LossKind.UNDELIVERED, times=missing)] if missing > 0 else []


def _describe(error: Exception) -> str:
    return error.cause if isinstance(error, MalformedError) else repr(error)
