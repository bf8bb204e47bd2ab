"""
The windows in totals.db.

An open window holds the reading from its start. A stopped one holds only the series in which
something ran, and refers to a roster of all that were there. Most windows have the same roster.
"""

import hashlib
import zlib
from typing import Any

from shmprof.daemon.database import Database, seal, unseal
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.source import Selector
from shmprof.protocol.windows import Window

SCHEMA = """
    CREATE TABLE windows (
        owner INTEGER NOT NULL, name TEXT NOT NULL, selector BLOB NOT NULL,
        started_at REAL NOT NULL, stopped_at REAL, size INTEGER NOT NULL, roster BLOB,
        reading BLOB NOT NULL,
        UNIQUE (owner, name)
    );
    CREATE TABLE rosters (hash BLOB PRIMARY KEY, owner INTEGER NOT NULL, series BLOB NOT NULL)
"""
_COLUMNS = "name, selector, started_at, stopped_at, size"


class WindowStore:
    """Methods that write must be called inside the store's transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, owner: int) -> list[Window]:
        return self._select("owner=? ORDER BY started_at", (owner,))

    def find(self, owner: int, name: str) -> Window | None:
        return next(iter(self._select("owner=? AND name=?", (owner, name))), None)

    def _select(self, condition: str, values: tuple[object, ...]) -> list[Window]:
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM windows WHERE {condition}", values)
        with self._database.checked():
            return [
                Window(name, Selector.from_fields(Fields.unpack(selector)), *rest)
                for name, selector, *rest in rows
            ]

    def open_ones(self) -> list[tuple[int, Window]]:
        owners = self._database.rows("SELECT DISTINCT owner FROM windows WHERE stopped_at IS NULL")
        condition = "owner=? AND stopped_at IS NULL"
        return [(row[0], window) for row in owners for window in self._select(condition, row)]

    def count(self, owner: int) -> int:
        return int(
            self._database.rows("SELECT count(*) FROM windows WHERE owner=?", (owner,))[0][0]
        )

    def reading(self, owner: int, name: str) -> Fields:
        query = "SELECT reading FROM windows WHERE owner=? AND name=?"
        with self._database.checked():
            return unseal(self._database.rows(query, (owner, name))[0][0])

    def roster(self, owner: int, name: str) -> list[Fields]:
        query = "SELECT series FROM rosters, windows w WHERE roster=hash AND w.owner=? AND name=?"
        return self._members(self._database.rows(query, (owner, name)))

    def all_rosters(self) -> list[Fields]:
        return self._members(self._database.rows("SELECT series FROM rosters"))

    def _members(self, rows: list[Any]) -> list[Fields]:
        with self._database.checked():
            packed = (zlib.decompress(unseal(blob).get("packed", bytes)) for (blob,) in rows)
            return [one for data in packed for one in Fields.unpack(data).records("series")]

    def put(self, owner: int, window: Window, reading: dict[str, Any], roster: bytes | None) -> int:
        """Returns its size. `roster` is packed."""
        blob, key = seal(reading), None
        if roster is not None:
            key = hashlib.sha256(pack(owner) + roster).digest()[:16]
            if not self._database.rows("SELECT 1 FROM rosters WHERE hash=?", (key,)):
                row = (key, owner, seal({"packed": zlib.compress(roster, 1)}))
                self._database.rows("INSERT INTO rosters VALUES (?,?,?)", row)
        head = (owner, window.name, pack(window.selector.to_fields()))
        times = (window.started_at, window.stopped_at)
        self._database.rows(
            "REPLACE INTO windows VALUES (?,?,?,?,?,?,?,?)", (*head, *times, len(blob), key, blob)
        )
        return len(blob)

    def remove(self, owner: int, name: str | None) -> None:
        """With no name, all of the owner's."""
        query = "DELETE FROM windows WHERE owner=? AND name=coalesce(?, name)"
        self._database.rows(query, (owner, name))

    def expire(self, before: float) -> None:
        self._database.rows("DELETE FROM windows WHERE stopped_at < ?", (before,))

    def remove_unused_rosters(self) -> None:
        used = "SELECT roster FROM windows WHERE roster IS NOT NULL"
        self._database.rows(f"DELETE FROM rosters WHERE hash NOT IN ({used})")
