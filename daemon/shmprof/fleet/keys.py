"""The keys of a store's objects, as docs/store.md describes them."""

import contextlib
import hashlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

LAYOUT_VERSION = 1
IDENTITY = "shmprof-store.json"
ROOT = f"v{LAYOUT_VERSION}"
DELTAS = f"{ROOT}/deltas"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DELTA = re.compile(
    rf"{DELTAS}/(\d{{4}}-\d\d-\d\d)/([^/]+)/(\d{{6}}\.\d{{3}})_([^/_]+)_([0-9a-f]{{32}})\.delta"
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


def end_of_first(days: Iterable[str]) -> float:
    """In seconds. A name that is no day's is passed over."""
    for day in sorted(days):
        with contextlib.suppress(ValueError):
            return datetime.strptime(day, "%Y-%m-%d").replace(tzinfo=UTC).timestamp() + 86400
    return 0.0


def manifest(build: str) -> str:
    return f"{ROOT}/manifests/{build}"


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
        return f"{ROOT}/{table}/day={day_of(self.at)}/{self._stem()}.parquet"

    @classmethod
    def of_key(cls, key: str) -> "Stamp | None":
        if not (found := _DELTA.fullmatch(key)):
            return None
        try:
            moment = datetime.fromisoformat(f"{found[1]}T{found[3]}Z")
        except ValueError:
            return None
        return cls((moment - _EPOCH) // _MILLISECOND, found[4], found[5])
