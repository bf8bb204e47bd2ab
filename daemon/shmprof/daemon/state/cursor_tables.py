"""
The cursors in totals.db.

A baseline holds the counts of a series that have already been cut for a store. It belongs to the
store and the series, and not to whoever pushes, so two users who can both read a series never push
it twice. A `scope` is the one owner that a cursor or a delta covers, or NULL for all.
"""

from collections.abc import Iterable
from typing import Any

from shmprof.daemon.state.database import Database, seal, unseal
from shmprof.profile.series import SeriesKey
from shmprof.protocol.cursors import Cursor
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.losses import Loss
from shmprof.protocol.source import Source

SERIES = "owner=? AND source=? AND build=?"
_WITHIN = "(?2 IS NULL OR {0} = ?2)"


def source_key(source: Source) -> tuple[int, bytes]:
    return source.owner, pack(source.to_fields())


def series_key(key: SeriesKey) -> tuple[int, bytes, str]:
    return *source_key(key.source), key.build


class CursorTables:
    """Part of totals.db. Only the counting thread may use it, and must write in a transaction."""

    def __init__(self, database: Database) -> None:
        self._rows, self._checked = database.rows, database.checked

    def listed(self, scope: int | None) -> list[Cursor]:
        rows = self._rows(
            "SELECT owner, name, place, pushed_at,"
            " (SELECT count(*) FROM outbox o WHERE (o.cursor, o.owner) = (c.name, c.owner))"
            " FROM cursors c WHERE owner = coalesce(?, owner) ORDER BY place, name, owner",
            (scope,),
        )
        return [Cursor(*row) for row in rows]

    def put(self, owner: int, name: str, place: str, scope: int | None, at: float | None) -> None:
        self._rows(
            "INSERT INTO cursors VALUES (?1,?2,?3,?4,?5,NULL)"
            " ON CONFLICT (owner, name) DO UPDATE SET place=?3, scope=?4, cut_at=?5",
            (owner, name, place, scope, at),
        )

    def cut_at(self, owner: int, name: str) -> float | None:
        rows = self._rows("SELECT cut_at FROM cursors WHERE owner=? AND name=?", (owner, name))
        return rows[0][0] if rows else None

    def remove(self, name: str, owner: int | None) -> None:
        """Delete a cursor, but keep the rows that another user's cursor of that name covers."""
        self._rows(
            f"DELETE FROM cursors WHERE name=?1 AND {_WITHIN.format('owner')}", (name, owner)
        )
        tables = dict.fromkeys(("baselines", "settled", "cursor_losses"), "owner")
        for table, whose in (tables | {"outbox": "scope"}).items():
            self._rows(
                f"DELETE FROM {table} WHERE cursor=?1 AND NOT EXISTS (SELECT 1 FROM cursors c"
                f" WHERE c.name=?1 AND (c.scope IS NULL OR c.scope = {table}.{whose}))",
                (name,),
            )

    def covering(self, owner: int) -> list[str]:
        query = "SELECT DISTINCT name FROM cursors WHERE scope IS NULL OR scope=?"
        return [name for (name,) in self._rows(query, (owner,))]

    def baseline(self, cursor: str, key: SeriesKey) -> Fields | None:
        query = f"SELECT counts FROM baselines WHERE {SERIES} AND cursor=?"
        rows = self._rows(query, (*series_key(key), cursor))
        with self._checked():
            return unseal(rows[0][0]) if rows else None

    def set_baseline(self, cursor: str, key: SeriesKey, counts: dict[str, Any]) -> None:
        row = (*series_key(key), cursor, seal(counts))
        self._rows(
            "INSERT INTO baselines VALUES (?1,?2,?3,?4,?5)"
            " ON CONFLICT (owner, source, build, cursor) DO UPDATE SET counts=?5",
            row,
        )

    def settled(self, cursor: str) -> set[SeriesKey]:
        return self._keys(self._rows("SELECT source, build FROM settled WHERE cursor=?", (cursor,)))

    def awaited(self) -> set[SeriesKey]:
        """The series with saved counts that some cursor has yet to cut."""
        query = (
            "SELECT DISTINCT s.source, s.build FROM cursors c, series s"
            " WHERE coalesce(c.scope = s.owner, 1) AND s.counts IS NOT NULL AND NOT EXISTS"
            " (SELECT 1 FROM settled d"
            " WHERE (d.owner, d.source, d.build, d.cursor) = (s.owner, s.source, s.build, c.name))"
        )
        return self._keys(self._rows(query))

    def _keys(self, rows: list[Any]) -> set[SeriesKey]:
        with self._checked():
            return {SeriesKey(Source.from_fields(Fields.unpack(row[0])), row[1]) for row in rows}

    def settle(self, cursor: str, key: SeriesKey) -> None:
        self._rows("INSERT OR IGNORE INTO settled VALUES (?,?,?,?)", (*series_key(key), cursor))

    def unsettle(self, key: SeriesKey) -> None:
        self._rows(f"DELETE FROM settled WHERE {SERIES}", series_key(key))

    def awaiting(self, key: SeriesKey) -> list[str]:
        """The cursors that have yet to cut some of a series' saved counts."""
        done = self._rows(f"SELECT cursor FROM settled WHERE {SERIES}", series_key(key))
        return [name for name in self.covering(key.source.owner) if (name,) not in done]

    def remove_series(self, key: SeriesKey) -> None:
        self._rows(f"DELETE FROM baselines WHERE {SERIES}", series_key(key))
        self.unsettle(key)

    def losses(self, cursor: str, scope: int | None, is_told: bool) -> list[Loss]:
        rows = self._rows(
            f"SELECT loss FROM cursor_losses WHERE cursor=?1 AND {_WITHIN.format('owner')}"
            " AND is_told=?3",
            (cursor, scope, is_told),
        )
        with self._checked():
            return [Loss.from_fields(unseal(loss)) for (loss,) in rows]

    def put_loss(self, cursor: str, loss: Loss, is_told: bool) -> None:
        row = (*source_key(loss.source), str(loss.kind), cursor, is_told, seal(loss.to_fields()))
        self._rows("REPLACE INTO cursor_losses VALUES (?,?,?,?,?,?)", row)

    def clear_losses(self, cursor: str, scope: int | None) -> None:
        query = f"DELETE FROM cursor_losses WHERE cursor=?1 AND {_WITHIN.format('owner')}"
        self._rows(query, (cursor, scope))

    def enqueue(
        self,
        cursor: str,
        owner: int,
        scope: int | None,
        builds: Iterable[str],
        delta: dict[str, Any],
    ) -> None:
        row = (delta["id"], cursor, owner, scope, " ".join(builds), seal(delta))
        self._rows("INSERT INTO outbox VALUES (?,?,?,?,?,?)", row)

    def oldest(self, cursor: str, scope: int | None) -> Fields | None:
        rows = self._rows(
            f"SELECT delta FROM outbox WHERE cursor=?1 AND {_WITHIN.format('scope')}"
            " ORDER BY rowid LIMIT 1",
            (cursor, scope),
        )
        with self._checked():
            return unseal(rows[0][0]) if rows else None

    def dequeue(self, delta: str, scope: int | None) -> None:
        self._rows(f"DELETE FROM outbox WHERE id=?1 AND {_WITHIN.format('scope')}", (delta, scope))

    def note_pushed(self) -> None:
        """A cursor with nothing pending has pushed all that it has cut."""
        self._rows(
            "UPDATE cursors SET pushed_at = cut_at WHERE pushed_at IS NOT cut_at AND NOT EXISTS"
            " (SELECT 1 FROM outbox o WHERE (o.cursor, o.owner) = (cursors.name, cursors.owner))"
        )

    def pending_builds(self) -> set[str]:
        return {
            build for (row,) in self._rows("SELECT builds FROM outbox") for build in row.split()
        }
