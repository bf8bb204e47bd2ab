"""
Drops the manifests, templates and catalogues that nothing refers to, as happens when days expire.

A host may find such an object present, and refer to it just after it has gone. So it is first moved
aside, where `pull` still finds it, and references are then looked for again. A host looks again
after its upload too. Whichever of the two is later puts the object back.
"""

import time
from dataclasses import dataclass

from shmprof.fleet import keys
from shmprof.fleet.compaction.days import days_in, open_packs, unpacked
from shmprof.fleet.compaction.rows import catalogues_in
from shmprof.fleet.compaction.sweeping import Grace
from shmprof.fleet.deltas import is_from_old_agent, open_delta
from shmprof.fleet.failures import StoreError
from shmprof.fleet.heads import months_in, read_head
from shmprof.fleet.manifests import Origin
from shmprof.fleet.objects import Objects, in_parallel, read_ahead
from shmprof.fleet.packs import Replaced
from shmprof.protocol.errors import MalformedError

_ASIDE_DAYS = 30


@dataclass
class _Search:
    """
    `unused` has the keys for which no reference has been found. Nothing may go unless the search
    `is_whole`, or while there are deltas of agents that never look again for what they have seen.
    """

    unused: set[str]
    is_whole: bool = True
    has_old_agent: bool = False


def drop_unused(objects: Objects, grace: Grace) -> int:
    """Returns how many it has moved aside."""
    present = {one.key: one.written_at for prefix in keys.SHARED for one in objects.under(prefix)}
    aside = {
        one.key: was for one in objects.under(keys.DROPPED) if (was := keys.before_drop(one.key))
    }
    old = {key for key, at in present.items() if keys.is_shared(key) and grace.is_over(at)}
    absent = {key: place for place, (key, _) in aside.items() if key not in present}
    search = _search(objects, old | absent.keys())
    _put_back(objects, {key: place for key, place in absent.items() if key not in search.unused})
    if not search.is_whole or search.has_old_agent:
        return 0
    now = keys.milliseconds(time.time())
    objects.delete([key for key, (_, at) in aside.items() if at < now - _ASIDE_DAYS * keys.DAY])
    moved = {key: keys.dropped(key, now) for key in old & search.unused}
    in_parallel(lambda key: _copy(objects, key, moved[key]), moved)
    objects.delete(list(moved))
    again = _search(objects, set(moved))
    unused = again.unused if again.is_whole else set()
    _put_back(objects, {key: place for key, place in moved.items() if key not in unused})
    return len(unused)


def _copy(objects: Objects, source: str, target: str) -> None:
    if (data := objects.get(source)) is not None:  # or another compaction has moved it
        objects.put(target, data)


def _put_back(objects: Objects, places: dict[str, str]) -> None:
    in_parallel(lambda key: _copy(objects, places[key], key), places)


def _search(objects: Objects, wanted: set[str]) -> _Search:
    """It ends as soon as all are found, so it reads few deltas while nothing is unused."""
    search = _Search(set(wanted))
    if not wanted:
        return search
    heads = {month: read_head(objects, month) for month in months_in(objects)}
    try:
        packs = [pack for head in heads.values() for pack in open_packs(objects, head)]
        for uses in (pack.uses() for pack in packs):
            search.unused -= uses.keys
            search.has_old_agent |= uses.has_old_agent
        for day in reversed(days_in(objects)):
            for kind in ("deltas", "counts"):
                _search_day(objects, Replaced(packs, day), kind, day, search)
    except (MalformedError, StoreError):
        search.is_whole = False
    for month in months_in(objects):
        began = heads[month].number if month in heads else 0
        search.is_whole &= read_head(objects, month).swept <= began
    return search


def _search_day(objects: Objects, replaced: Replaced, kind: str, day: str, search: _Search) -> None:
    if not search.unused:
        return
    pushed = unpacked(objects, replaced, kind, day)
    for one, data in read_ahead(lambda one: objects.read(one.listed), pushed):
        try:
            if kind == "counts":
                search.unused.difference_update(catalogues_in(data.result(), one.stamp.id))
            else:
                delta = open_delta(one.listed.key, data.result())
                search.unused -= {Origin.of(item, delta).key for item in delta.records("series")}
                search.has_old_agent |= is_from_old_agent(delta)
        except (MalformedError, StoreError):
            search.is_whole = False
        if not search.unused:
            return
