"""
The windows in totals.db.

An open window holds the reading from its start. A stopped one holds only the series in which
something ran, and refers to a roster, which lists its idle series as well. Most windows share one
roster.
"""

import functools
import hashlib
import zlib
from dataclasses import replace

from shmprof.daemon.state.database import Database, seal, sealed, unseal, unsealed
from shmprof.profile.saved_window import Member, Roster, SavedWindow
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.windows import Window

_COLUMNS = "name, selector, started_at, stopped_at, size"


def _window(name: str, selector: bytes, started_at: float, stopped_at: float, size: int) -> Window:
    """The selector's column also has the fields that have no column of their own."""
    fields = Fields.unpack(selector).values
    own = {"name": name, "started_at": started_at, "stopped_at": stopped_at, "size": size}
    return Window.from_fields(Fields(fields | own | {"select": fields}))


def _roster(blob: bytes) -> Roster:
    return Roster(zlib.decompress(unseal(blob).get("packed", bytes)))


class WindowTables:
    """Part of totals.db. Only the counting thread may use it, and must write in a transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, owner: int) -> list[Window]:
        return self._select("owner=? ORDER BY started_at", (owner,))

    def find(self, owner: int, name: str) -> Window | None:
        return next(iter(self._select("owner=? AND name=?", (owner, name))), None)

    def _select(self, condition: str, values: tuple[object, ...]) -> list[Window]:
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM windows WHERE {condition}", values)
        with self._database.checked():
            return [_window(*row) for row in rows]

    def all_open(self) -> list[tuple[int, Window]]:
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

    def stopped(self, owner: int, name: str | None) -> list[SavedWindow]:
        """The named one, or all of the owner's if `name` is None, oldest first."""

        @functools.cache
        def roster(key: bytes) -> Roster:
            return _roster(
                self._database.rows("SELECT series FROM rosters WHERE hash=?", (key,))[0][0]
            )

        query = f"SELECT {_COLUMNS}, roster, reading FROM windows WHERE owner=? AND roster NOT NULL"
        query += " ORDER BY started_at" if name is None else " AND name=?"
        rows = self._database.rows(query, (owner,) if name is None else (owner, name))
        with self._database.checked():
            return [
                SavedWindow(_window(*head), roster(key), bytes(unsealed(reading)))
                for *head, key, reading in rows
            ]

    def all_members(self) -> list[Member]:
        rows = self._database.rows("SELECT series FROM rosters")
        with self._database.checked():
            return [one for (blob,) in rows for one in _roster(blob).members]

    def put(self, owner: int, window: Window, reading: bytes, roster: Roster | None) -> int:
        """Save a window and return its size in bytes."""
        blob, key = sealed(reading), None
        if roster is not None:
            key = hashlib.sha256(pack(owner) + roster.packed).digest()[:16]
            if not self._database.rows("SELECT 1 FROM rosters WHERE hash=?", (key,)):
                row = (key, owner, seal({"packed": zlib.compress(roster.packed, 1)}))
                self._database.rows("INSERT INTO rosters VALUES (?,?,?)", row)
        fields = replace(window, is_alone=None).to_fields()
        more = {name: value for name, value in fields.items() if value not in (None, [])}
        more = {name: more[name] for name in more if name not in (*_COLUMNS.split(", "), "select")}
        head = (owner, window.name, pack(window.selector.to_fields() | more))
        times = (window.started_at, window.stopped_at)
        self._database.rows("DELETE FROM windows WHERE owner=? AND name=?", head[:2])
        self._database.rows(
            "INSERT INTO windows VALUES (?,?,?,?,?,?,?,?)", (*head, *times, len(blob), key, blob)
        )
        return len(blob)

    def remove(self, owner: int, name: str | None) -> None:
        """Delete the named window, or all of the owner's windows if `name` is None."""
        if name is None:
            self._database.rows("DELETE FROM windows WHERE owner=?", (owner,))
        else:
            self._database.rows("DELETE FROM windows WHERE owner=? AND name=?", (owner, name))

    def expire(self, before: float) -> None:
        self._database.rows("DELETE FROM windows WHERE stopped_at < ?", (before,))

    def remove_unused_set_ups(self, before: float) -> None:
        """Those that stopped before then, and whose runs' tests have all been replaced."""
        for (owner,) in self._database.rows("SELECT DISTINCT owner FROM windows"):
            windows = self.of(owner)
            runs = {one.run for one in windows if one.serves is None}
            for one in windows:
                if one.run not in runs and (one.stopped_at or one.started_at) < before:
                    self.remove(owner, one.name)

    def remove_unused_rosters(self) -> None:
        used = "SELECT roster FROM windows WHERE roster IS NOT NULL"
        self._database.rows(f"DELETE FROM rosters WHERE hash NOT IN ({used})")
