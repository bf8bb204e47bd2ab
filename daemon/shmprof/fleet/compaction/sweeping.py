"""Tells all readers of a month's packs, and deletes what those replace once the grace is over."""

import itertools
import math
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

from shmprof.fleet import keys
from shmprof.fleet.compaction import files
from shmprof.fleet.compaction.days import KINDS, open_packs, prefix_of
from shmprof.fleet.compaction.rows import write_ledger
from shmprof.fleet.heads import Head, commit, head_number_in, number_of, pack_id_in
from shmprof.fleet.objects import Listed, Objects
from shmprof.fleet.packs import Pack, Replaced

# A listing is not atomic, and would find no head if one were deleted as the next one came. So a
# head outlasts the next by more than any listing takes.
_HEADS_STAY_SECONDS = 86400


class OvertakenError(Exception):
    """Another compaction has written the next head."""


@dataclass(frozen=True)
class Grace:
    """How long readers get to finish with an object after they could first know better."""

    seconds: float

    def is_over(self, since: float) -> bool:
        return not self.seconds or since + self.seconds <= time.time()


class Sweeper:
    """One sweep of one month. `deleted` counts objects, and `waiting` those in their grace."""

    def __init__(self, objects: Objects, head: Head, grace: Grace) -> None:
        self._objects = objects
        self._head = head
        self._grace = grace
        self._packs = open_packs(objects, head)
        # Packs fall due in order, so that the one number `swept` says which have been read back.
        since = {pack: self._publish(pack) for pack in self._packs}
        self._due = list(itertools.takewhile(lambda pack: grace.is_over(since[pack]), self._packs))
        self._is_announced = all(number_of(pack.entry.id) <= head.swept for pack in self._due)
        self.deleted = self.waiting = 0

    def sweep(self, days: Iterable[str]) -> None:
        folder = f"{keys.PACKS}/{self._head.month}"
        others = list(self._objects.under(folder))
        for day in sorted({*days, *self._head.days}):
            replaced = Replaced(self._packs, day)
            for kind in KINDS:
                others += self._sweep_pushed(replaced, kind, day)
        self._sweep_packs(others)
        self._sweep_heads(others)
        self._objects.delete_fragments(folder, time.time() - _HEADS_STAY_SECONDS)

    def _publish(self, pack: Pack) -> float:
        """
        Write its missing ledgers, and return the time since which SQL has counted it.

        A query lists rows and ledgers at different moments, and would lose the pack's counts if it
        found only its ledger. So the ledgers wait until no query from before the rows is left.
        """
        entry = pack.entry
        if not self._grace.is_over(entry.made_at):
            return math.inf
        times = [entry.made_at]
        for table in entry.tables:
            written = {
                one.key: one.written_at for one in self._objects.under(entry.partition(table))
            }
            if entry.rows(table) in written and entry.ledger(table) not in written:
                with tempfile.TemporaryFile() as file:
                    write_ledger(pack, table, file)
                    self._objects.put_file(entry.ledger(table), file)
                times.append(time.time())
            times.append(written.get(entry.ledger(table), 0.0))
        return max(times)

    def _sweep_pushed(self, replaced: Replaced, kind: str, day: str) -> list[Listed]:
        """Returns the objects there that belong to packs."""
        held: list[tuple[str, Pack]] = []
        others: dict[str, Listed] = {}
        for listed in self._objects.under(prefix := prefix_of(kind, day)):
            if (stamp := keys.Stamp.of_key(listed.key)) is None:
                others[listed.key] = listed
            elif pack := replaced.holder(kind, listed.key, stamp):
                held.append((listed.key, pack))
        unready = set()
        for folder in {key.rpartition("/")[0] for key, _ in held if kind == "deltas"}:
            notice = others.get(key := f"{folder}/{keys.DELTAS_NOTICE}")
            if notice is None:
                files.put_notice(self._objects, key)
            if not self._grace.is_over(notice.written_at if notice else time.time()):
                unready.add(folder)
        due = [
            key for key, pack in held if pack in self._due and key.rpartition("/")[0] not in unready
        ]
        self.waiting += len(held) - len(due)
        self._delete(due)
        if day in self._head.days:
            self._objects.delete_fragments(prefix, time.time() - _HEADS_STAY_SECONDS)
        return [listed for listed in others.values() if pack_id_in(listed.key)]

    def _sweep_packs(self, found: list[Listed]) -> None:
        """Those that others replace, and those that were made for a head and are not in it."""
        live = {pack.entry.id for pack in self._packs}
        needed = {
            one for pack in self._packs if pack not in self._due for one in pack.index.replaced
        }
        due = []
        for listed in found:
            pack_id = pack_id_in(listed.key)
            if pack_id and pack_id not in live and number_of(pack_id) <= self._head.number:
                if pack_id not in needed and self._grace.is_over(listed.written_at):
                    due.append(listed.key)
                else:
                    self.waiting += 1
        self._delete(due)

    def _sweep_heads(self, found: list[Listed]) -> None:
        numbers = {one.key: number for one in found if (number := head_number_in(one.key))}
        old = (one.key for one in found if one.written_at < time.time() - _HEADS_STAY_SECONDS)
        newest_old = max((numbers.get(key, 0) for key in old), default=0)
        self._objects.delete(due := [key for key, number in numbers.items() if number < newest_old])
        self.deleted += len(due)

    def _delete(self, due: list[str]) -> None:
        if due and not self._is_announced:
            self._announce()
        self._objects.delete(due)
        self.deleted += len(due)

    def _announce(self) -> None:
        """A pack is about to become the only copy of its counts, so it is read back first."""
        new = [pack.entry for pack in self._due if number_of(pack.entry.id) > self._head.swept]
        for entry in new:
            for name, _ in entry.digests:
                for _ in files.chunks(self._objects, entry, name):
                    pass
        swept = max(number_of(entry.id) for entry in new)
        if not commit(self._objects, replace(self._head, swept=swept)):
            raise OvertakenError
        self._head = replace(self._head, number=self._head.number + 1, swept=swept)
        self._is_announced = True
