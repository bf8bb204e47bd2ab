"""What is where in a store. docs/store.md describes it."""

import hashlib
import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

LAYOUT_VERSION = 1
MARKER = "shmprof-store.json"
ROOT = f"v{LAYOUT_VERSION}"
DELTAS = f"{ROOT}/deltas"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DELTA = re.compile(
    rf"{DELTAS}/(\d{{4}}-\d\d-\d\d)/([^/]+)/(\d{{6}}\.\d{{3}})_([^/_]+)_([0-9a-f]{{32}})\.delta"
)


def token(text: str) -> str:
    """A name or a host as part of a key: itself if it is safe anywhere, or else a hash."""
    if re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,62}", text):
        return text
    return "H" + hashlib.sha256(text.encode()).hexdigest()[:32]


def milliseconds(time: float) -> int:
    return round(time * 1000)


def day_of(at: int) -> str:
    return (_EPOCH + at * _MILLISECOND).date().isoformat()


def manifest(build: str) -> str:
    return f"{ROOT}/manifests/{build}"


def functions(catalogue: str) -> str:
    return f"{ROOT}/functions/{catalogue}.parquet"


class Stamp(NamedTuple):
    """What all the objects of one delta have in their keys. `host` is a token."""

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
