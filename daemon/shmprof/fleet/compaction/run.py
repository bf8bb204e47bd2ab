"""One run of `compact`: which days and months it takes, and in what order."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from shmprof.fleet import keys
from shmprof.fleet.compaction.days import KINDS, days_in, open_packs, unpacked
from shmprof.fleet.compaction.dropping import drop_unused
from shmprof.fleet.compaction.merging import DayMerger, merge_month
from shmprof.fleet.compaction.sweeping import Grace, OvertakenError, Sweeper
from shmprof.fleet.failures import StoreError
from shmprof.fleet.heads import Head, commit, months_in, noticed_days, read_head
from shmprof.fleet.identity import identify
from shmprof.fleet.objects import Objects
from shmprof.fleet.packs import Replaced
from shmprof.fleet.place import Place
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.system.progress import tracked

# A month is written again for late deltas only when they are this many packs, or this share of it.
_MOST_LATE_PACKS = 8
_LATE_SHARE = 0.1


@dataclass
class Compacted:
    """All but `days` and `months` count objects. `failures` has what was left as it is, and why."""

    merged: int = 0
    days: int = 0
    months: int = 0
    deleted: int = 0
    waiting: int = 0
    dropped: int = 0
    failures: list[str] = field(default_factory=list)


def compact(place: Place, before: int, grace: float) -> Compacted:
    """Pack the days that have ended by `before`, which is in milliseconds, and then such months."""
    objects = Objects(place, writing=False)
    identify(objects, create=False)
    _check_conditional_writes(objects)
    run, days = _Run(objects, before, Grace(grace)), days_in(objects)
    for month in sorted({*map(keys.month_of, days), *months_in(objects)}):
        try:
            run.compact_month(month, [day for day in days if keys.month_of(day) == month])
        except MalformedError as error:
            run.result.failures.append(f"cannot finish {month}: {error}")
    if not run.result.failures:
        run.result.dropped = drop_unused(objects, Grace(grace))
    return run.result


def _check_conditional_writes(objects: Objects) -> None:
    """Some servers ignore the condition, and two compactions could then both delete."""
    if (data := objects.get(keys.IDENTITY)) and objects.put_if_absent(keys.IDENTITY, data):
        raise StoreError(
            f"{objects.place} ignores conditional writes (If-None-Match), which `compact` needs",
            "Upgrade its server.",
        )


class _Run:
    def __init__(self, objects: Objects, before: int, grace: Grace) -> None:
        self._objects = objects
        self._before = before
        self._grace = grace
        self.result = Compacted()

    def _has_ended(self, period: str) -> bool:
        return keys.start_of(keys.last_day_of(period)) + keys.DAY <= self._before

    def compact_month(self, month: str, days: list[str]) -> None:
        self._from_newest(month, partial(self._check_notices, days))
        for day in tracked(list(filter(self._has_ended, days)), f"Compacting {month}"):
            self._from_newest(month, partial(self._pack_day, day))
        if self._has_ended(month):
            self._from_newest(month, self._pack_month)
        self._from_newest(month, partial(self._sweep, days))

    def _from_newest(self, month: str, step: Callable[[Head], None]) -> None:
        """Repeat a step for as long as others get ahead of it, which can also make it fail."""
        while True:
            head = read_head(self._objects, month)
            try:
                return step(head)
            except OvertakenError:
                pass
            except (MalformedError, StoreError):
                if read_head(self._objects, month).number == head.number:
                    raise

    def _commit(self, head: Head) -> None:
        if not commit(self._objects, head):
            raise OvertakenError

    def _check_notices(self, days: list[str], head: Head) -> None:
        """If a month has lost its head, its packs would be taken for leftovers and deleted."""
        if lost := noticed_days(self._objects, set(days) - head.days):
            raise MalformedError(
                f"{min(lost)} has been compacted, and its pack or head is missing",
                f"Restore {self._objects.place}/{keys.PACKS}/{head.month}, or if the day is to "
                f"expire, delete {keys.DELTAS}/{min(lost)} too.",
            )

    def _pack_day(self, day: str, head: Head) -> None:
        replaced = Replaced(open_packs(self._objects, head, day), day)
        pushed = {kind: list(unpacked(self._objects, replaced, kind, day)) for kind in KINDS}
        if not any(pushed.values()):
            return
        merger = DayMerger(self._objects, pushed)
        if entry := merger.merge(day, head.new_pack_id()):
            self._commit(replace(head, packs=[*head.packs, entry]))
            self.result.days += 1
            self.result.merged += sum(map(len, merger.merged.values()))
        elif read_head(self._objects, head.month).number != head.number:
            raise OvertakenError
        self._note_unread(merger.unread)

    def _note_unread(self, unread: dict[str, ShmprofError]) -> None:
        place = self._objects.place
        self.result.failures += [f"cannot read {place}/{key}: {why}" for key, why in unread.items()]

    def _pack_month(self, head: Head) -> None:
        whole = sum(entry.size for entry in head.packs if entry.period == head.month)
        late = [entry.size for entry in head.packs if entry.period != head.month]
        if len(head.packs) < 2 or (
            len(late) < _MOST_LATE_PACKS and sum(late) < _LATE_SHARE * whole
        ):
            return
        packs = sorted(open_packs(self._objects, head), key=lambda pack: pack.entry.days)
        entry = merge_month(self._objects, head.month, head.new_pack_id(), packs)
        self._commit(replace(head, packs=[entry]))
        self.result.months += 1

    def _sweep(self, days: list[str], head: Head) -> None:
        if not head.number:
            return
        sweeper = Sweeper(self._objects, head, self._grace)
        try:
            sweeper.sweep(days)
        finally:
            self.result.deleted += sweeper.deleted
        self.result.waiting += sweeper.waiting
