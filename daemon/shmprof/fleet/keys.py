"""
The keys of a store's objects.

    shmprof-store.json                        the store's `version`, which is 1, and its random `id`
    v1/manifests/BUILD                        a manifest, once for each build
    v1/templates/HASH                         see templates.py
    v1/deltas/DAY/NAME/TIME_HOST_ID.delta     what one name ran on a host between two pushes
    v1/functions/CATALOGUE.parquet            a build's functions
    v1/counts/day=DAY/TIME_HOST_ID.parquet    one delta's counts by function, for all names
    v1/losses/day=DAY/TIME_HOST_ID.parquet    its losses, if it has any

DAY is YYYY-MM-DD and TIME is HHMMSS.mmm, in UTC by the host's clock. ID is the delta's id of 32
random hex digits. NAME and HOST appear unchanged if they match [a-z0-9][a-z0-9.-]{0,62}, and
otherwise as H followed by the first 32 hex digits of their SHA-256.

`compact` writes the others. TABLE is `counts` or `losses`, and a month's rows lie in its last day.

    v1/packs/MONTH/NUMBER.head                see heads.py. The highest number is the current one.
    v1/packs/MONTH/PERIOD_PACK.pack           see packs.py
    v1/TABLE/day=DAY/PACK_all_rows.parquet    the pack's rows, added up for each day and host
    v1/TABLE/day=DAY/PACK_ledger.parquet      its ledger, whose column `delta` lists the pack itself
                                              and all that it replaces
    v1/deltas/DAY/NAME/DELTAS_NOTICE          notices of a few bytes, whose names are below. They
    v1/TABLE/day=DAY/TABLES_NOTICE            must stay until their day expires.
    v1/dropped/TIME_KIND_HASH                 a manifest, template or catalogue that was unused at
                                              TIME, here in milliseconds since 1970

A dropped object is put back if a host uses it again, and otherwise deleted after 30 days.
"""

import calendar
import contextlib
import hashlib
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

LAYOUT_VERSION = 1
IDENTITY = "shmprof-store.json"
ROOT = f"v{LAYOUT_VERSION}"
DELTAS = f"{ROOT}/deltas"
PACKS = f"{ROOT}/packs"
DROPPED = f"{ROOT}/dropped"
SHARED = tuple(f"{ROOT}/{kind}" for kind in ("manifests", "templates", "functions"))
TABLES = ("counts", "losses")
DAY = 86_400_000

# The first release's readers fail on these, and so give no totals that lack the packs. On S3 the
# first is listed after the deltas beside it. No query of ours matches the second, which has no `_`.
DELTAS_NOTICE = "upgrade-shmprof-to-read-this-compacted-day.do-not-delete.delta"
TABLES_NOTICE = "this-day-is-compacted.print-the-query-again-with-a-newer-shmprof.parquet"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DELTA = re.compile(
    rf"{DELTAS}/(\d{{4}}-\d\d-\d\d)/([^/]+)/(\d{{6}}\.\d{{3}})_([^/_]+)_([0-9a-f]{{32}})\.delta"
)
_TABLE = re.compile(
    rf"{ROOT}/(?:{'|'.join(TABLES)})/day=(\d{{4}}-\d\d-\d\d)()/"
    r"(\d{6}\.\d{3})_([^/_]+)_([0-9a-f]{32})\.parquet"
)


def token(text: str) -> str:
    """Return a name or host for use in a key: unchanged if it is safe, and otherwise hashed."""
    if re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,62}", text):
        return text
    return "H" + hashlib.sha256(text.encode()).hexdigest()[:32]


def milliseconds(time: float) -> int:
    return round(time * 1000)


def day_of(at: int) -> str:
    return (_EPOCH + at * _MILLISECOND).date().isoformat()


def is_day(text: str) -> bool:
    with contextlib.suppress(ValueError):
        return date.fromisoformat(text).isoformat() == text
    return False


def start_of(day: str) -> int:
    return (datetime.fromisoformat(f"{day}T00Z") - _EPOCH) // _MILLISECOND


def month_of(day: str) -> str:
    return day[:7]


def last_day_of(period: str) -> str:
    """A period is a day or a month."""
    if period != month_of(period):
        return period
    return f"{period}-{calendar.monthrange(int(period[:4]), int(period[5:]))[1]}"


def end_of_first(days: Iterable[str]) -> float:
    """In seconds. A name that is no day's is passed over."""
    first = min(filter(is_day, days), default=None)
    return (start_of(first) + DAY) / 1000 if first else 0.0


def manifest(build: str) -> str:
    return f"{ROOT}/manifests/{build}"


def template(digest: str) -> str:
    return f"{ROOT}/templates/{digest}"


def partition(table: str, day: str) -> str:
    return f"{ROOT}/{table}/day={day}"


def is_shared(key: str) -> bool:
    return bool(re.fullmatch(rf"({'|'.join(SHARED)})/[0-9a-f]{{32}}(\.parquet)?", key))


def dropped(key: str, at: int) -> str:
    return f"{DROPPED}/{at}_{key.removeprefix(f'{ROOT}/').replace('/', '_')}"


def before_drop(key: str) -> tuple[str, int] | None:
    """The key that a dropped object had, and when it was dropped."""
    found = re.fullmatch(rf"{DROPPED}/(\d{{1,15}})_([a-z]+)_([\w.]+)", key)
    if found and is_shared(own := f"{ROOT}/{found[2]}/{found[3]}"):
        return own, int(found[1])
    return None


def functions(catalogue: str) -> str:
    return f"{ROOT}/functions/{catalogue}.parquet"


class Stamp(NamedTuple):
    """The part that the keys of one delta's objects share. `host` comes from `token`."""

    at: int
    host: str
    id: str

    def _stem(self) -> str:
        moment = _EPOCH + self.at * _MILLISECOND
        return f"{moment:%H%M%S}.{self.at % 1000:03}_{self.host}_{self.id}"

    def delta(self, name: str) -> str:
        return f"{DELTAS}/{day_of(self.at)}/{token(name)}/{self._stem()}.delta"

    def table(self, table: str) -> str:
        return f"{partition(table, day_of(self.at))}/{self._stem()}.parquet"

    @classmethod
    def of_key(cls, key: str) -> "Stamp | None":
        """For a delta's or a table's object, as a host has pushed it."""
        if not (found := _DELTA.fullmatch(key) or _TABLE.fullmatch(key)):
            return None
        try:
            moment = datetime.fromisoformat(f"{found[1]}T{found[3]}Z")
        except ValueError:
            return None
        return cls((moment - _EPOCH) // _MILLISECOND, found[4], found[5])
