"""totals.db: the counts of folded regions, losses, and saved readings of regions."""

import contextlib
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

from shmprof.daemon.state import migrations
from shmprof.daemon.state.cursor_tables import SERIES, CursorTables, series_key, source_key
from shmprof.daemon.state.database import Database, StateError, seal, unseal
from shmprof.daemon.state.reserve import Reserve
from shmprof.daemon.state.stamp_tables import StampTables
from shmprof.daemon.state.window_tables import WindowTables
from shmprof.profile.encoding import decode_series, encode_series
from shmprof.profile.series import EPOCH_LIMIT, Series, SeriesKey, Totals
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.losses import Loss, combine_losses
from shmprof.protocol.manifest import Layout
from shmprof.protocol.source import Source

# For each table that counts against its owner's limits: whether a row is a series, and its size.
_CHARGED = {
    "series": (1, "length({}.counts)"),
    "losses": (1, "length({}.loss)"),
    "windows": (0, "{}.size"),
    "baselines": (0, "length({}.counts)"),
    "outbox": (0, "length({}.delta)"),
    "rosters": (0, "length({}.series)"),
    "marks": (0, "length({}.reading)"),
    "stamps": (0, "length({}.words)"),
}


class Saved(StrEnum):
    """The kinds of reading that are saved for an unfolded region, in the table `marks`."""

    CHECKPOINT = "checkpoint"  # replaces the region if that is lost
    FLOOR = "floor"  # the counts that were forgotten, which readings subtract
    SEEN = "seen"  # no counts, but when the process was last known to be running


class SavedSeries(NamedTuple):
    key: SeriesKey
    active_at: float
    size: int


@dataclass(frozen=True)
class Usage:
    series: int = 0
    size: int = 0


class TotalsDatabase:
    """Owns totals.db. Only the counting thread may use it, and must write inside `transaction`."""

    def __init__(
        self, path: str, find_layout: Callable[[str], Layout], reserve: Reserve, is_kept: bool
    ) -> None:
        self._reserve = reserve
        self._database = Database(path, migrations.TOTALS, "FULL" if is_kept else "OFF")
        self._rows, self._checked = self._database.rows, self._database.checked
        self.without_sync, self.sync = self._database.without_sync, self._database.sync
        self.windows = WindowTables(self._database)
        self.cursors = CursorTables(self._database)
        self.stamps = StampTables(self._database)
        self._find_layout = find_layout
        self._unsaved_epochs: dict[SeriesKey, int] = {}
        self.instance: str = self._rows("SELECT id FROM instance")[0][0]
        self._saved = set(self._rows("SELECT region, kind FROM marks"))
        self._track_usage()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self._database.transaction():
                yield
        except BaseException:
            self._saved = set(self._rows("SELECT region, kind FROM marks"))
            raise

    @contextlib.contextmanager
    def freeing(self) -> Iterator[None]:
        """Transactions in this block that delete work on a full disk too, and free room on it."""
        with self._reserve.lent(), self._database.shrinking():
            yield

    def close(self) -> None:
        self._database.close()

    def series(self, owner: int | None) -> list[SavedSeries]:
        query = "SELECT source, build, active_at, length(counts) FROM series"
        return [
            SavedSeries(SeriesKey(self._source(source), build), active_at, size or 0)
            for source, build, active_at, size in self._rows_of(owner, query)
        ]

    def counts(self, key: SeriesKey) -> Series | None:
        rows = self._rows(f"SELECT counts FROM series WHERE {SERIES}", series_key(key))
        if not rows or rows[0][0] is None:
            return None
        try:
            return decode_series(unseal(rows[0][0]), self._find_layout)
        except MalformedError as error:
            raise StateError(
                f"{self._database.path} is damaged in the series {key.source}: {error.cause}",
                f"Others can be read. Restore a backup, or `shmprof forget --build {key.build}`.",
            ) from error

    def folded_at(self, key: SeriesKey) -> float:
        """When a fold last added to a series that has counts."""
        return float(
            self._rows(f"SELECT active_at FROM series WHERE {SERIES}", series_key(key))[0][0]
        )

    def epoch(self, key: SeriesKey) -> int:
        """Return the series' epoch. A new series gets one here, which `save_epochs` saves."""
        if (epoch := self.saved_epoch(key)) is not None:
            return epoch
        return self._unsaved_epochs.setdefault(key, secrets.randbelow(EPOCH_LIMIT))

    def saved_epoch(self, key: SeriesKey) -> int | None:
        rows = self._rows(f"SELECT epoch FROM series WHERE {SERIES}", series_key(key))
        return int(rows[0][0]) if rows else None

    def save_epochs(self, now: float) -> None:
        if not self._unsaved_epochs:
            return
        with self.transaction():
            for key, epoch in self._unsaved_epochs.items():
                row = (*series_key(key), epoch, now)
                self._rows("INSERT INTO series VALUES (?,?,?,?,?,NULL) ON CONFLICT DO NOTHING", row)
        self._unsaved_epochs.clear()

    def add_counts(self, series: Series, now: float) -> None:
        total = self.counts(series.key)
        if total:
            total.add(series)
        row = (
            *series_key(series.key),
            self.epoch(series.key),
            now,
            seal(encode_series(total or series)),
        )
        self._rows(
            "INSERT INTO series VALUES (?1,?2,?3,?4,?5,?6)"
            " ON CONFLICT (owner, source, build) DO UPDATE SET epoch=?4, active_at=?5, counts=?6",
            row,
        )
        self.cursors.unsettle(series.key)
        self.stamps.note_folded(series.key)

    def lower_baselines(self, forgotten: Series) -> None:
        """Subtract one process's forgotten counts, so that others' counts do not look pushed."""
        for cursor in self.cursors.covering(forgotten.source.owner):
            if saved := self.cursors.baseline(cursor, forgotten.key):
                baseline = decode_series(saved, self._find_layout)
                baseline.subtract(forgotten)
                self.cursors.set_baseline(cursor, forgotten.key, encode_series(baseline))

    def renew_epoch(self, key: SeriesKey) -> None:
        epoch = secrets.randbelow(EPOCH_LIMIT)
        self._rows(f"UPDATE series SET epoch=? WHERE {SERIES}", (epoch, *series_key(key)))
        self._unsaved_epochs.pop(key, None)

    def remove_series(self, key: SeriesKey) -> None:
        self.cursors.remove_series(key)
        self.stamps.remove(key)
        self._rows(f"DELETE FROM series WHERE {SERIES}", series_key(key))
        self._unsaved_epochs.pop(key, None)

    def losses(self, owner: int | None) -> list[Loss]:
        with self._checked():
            rows = self._rows_of(owner, "SELECT loss FROM losses")
            return [Loss.from_fields(unseal(loss)) for (loss,) in rows]

    def add_losses(self, losses: Iterable[Loss], now: float) -> None:
        for loss in combine_losses(losses):
            key = (*source_key(loss.source), str(loss.kind))
            rows = self._rows("SELECT loss FROM losses WHERE owner=? AND source=? AND kind=?", key)
            with self._checked():
                (total,) = combine_losses([*(Loss.from_fields(unseal(r[0])) for r in rows), loss])
            row = (*key, now, seal(total.to_fields()))
            self._rows(
                "INSERT INTO losses VALUES (?1,?2,?3,?4,?5)"
                " ON CONFLICT (owner, source, kind) DO UPDATE SET active_at=?4, loss=?5",
                row,
            )

    def remove_losses(self, source: Source) -> None:
        self._rows("DELETE FROM losses WHERE owner=? AND source=?", source_key(source))

    def expire_losses(self, before: float) -> None:
        """Delete old losses, except those whose source has counts or that have not been cut."""
        self._rows(
            "DELETE FROM losses WHERE active_at < ? AND NOT EXISTS (SELECT 1 FROM series"
            " WHERE series.owner=losses.owner AND series.source=losses.source)"
            " AND NOT EXISTS (SELECT 1 FROM cursors WHERE coalesce(scope = losses.owner, 1)"
            " AND coalesce(cut_at, 0) < losses.active_at)",
            (before,),
        )

    def saved_reading(self, region: int, kind: Saved) -> tuple[Totals, list[Loss]]:
        totals = Totals()
        if (region, kind) not in self._saved:
            return totals, []
        rows = self._rows("SELECT reading FROM marks WHERE region=? AND kind=?", (region, kind))
        with self._checked():
            fields = unseal(rows[0][0])
            for item in fields.records("series"):
                totals.absorb(decode_series(item, self._find_layout))
            return totals, [Loss.from_fields(item) for item in fields.records("losses")]

    def save_reading(
        self, region: int, kind: Saved, owner: int, totals: Totals, losses: list[Loss]
    ) -> bool:
        """
        Replace the region's reading of this kind, and return whether it changed. An unchanged one
        is not rewritten. `until` is left out, because it advances even while a process is idle.
        """
        series = [encode_series(replace(one, until=0.0)) for one in totals.values()]
        reading = {"series": series, "losses": [loss.to_fields() for loss in losses]}
        return self._save(region, kind, owner, reading)

    def seen_at(self, region: int) -> float:
        """Return 0.0 if no time was saved. A damaged one must not keep the daemon from starting."""
        query = "SELECT reading FROM marks WHERE region=? AND kind=?"
        for (reading,) in self._rows(query, (region, Saved.SEEN)):
            with contextlib.suppress(MalformedError):
                return unseal(reading).get("until", float)
        return 0.0

    def save_seen_at(self, region: int, owner: int, until: float) -> None:
        # Every release looks for `series` in each row of the table.
        self._save(region, Saved.SEEN, owner, {"series": [], "until": until})

    def _save(self, region: int, kind: Saved, owner: int, reading: dict[str, Any]) -> bool:
        self._rows(
            "INSERT INTO marks VALUES (?,?,?,?) ON CONFLICT (region, kind)"
            " DO UPDATE SET reading = excluded.reading WHERE reading != excluded.reading",
            (region, kind, owner, seal(reading)),
        )
        self._saved.add((region, kind))
        return bool(self._rows("SELECT changes()")[0][0])

    def builds_of_saved_readings(self) -> set[str]:
        """A lost region has no keys, so only its saved readings keep its manifests in use."""
        with self._checked(), self._database.explained():
            rows = self._database.connection.execute("SELECT reading FROM marks")
            return {
                item.get("build", str) for (row,) in rows for item in unseal(row).records("series")
            }

    def folded(self) -> set[int]:
        return {region for (region,) in self._rows("SELECT region FROM folded")}

    def note_folded(self, region: int) -> None:
        """Until the region's record and file are gone, this keeps it from being folded again."""
        self._rows("INSERT INTO folded VALUES (?)", (region,))
        self._rows("DELETE FROM marks WHERE region = ?", (region,))
        self._saved -= {(region, kind) for kind in Saved}

    def clear_folded(self, regions: Iterable[int]) -> None:
        for region in regions:
            self._rows("DELETE FROM folded WHERE region = ?", (region,))

    def usage(self) -> dict[int, Usage]:
        rows = self._rows("SELECT * FROM usage WHERE series OR size")
        return {owner: Usage(series, size) for owner, series, size in rows}

    def _track_usage(self) -> None:
        """
        Sum each owner's usage once, and keep the sums current with temporary triggers, which are
        not written to the file. Never use REPLACE on these tables: it skips delete triggers.
        """
        self._rows("PRAGMA temp_store = MEMORY")
        self._rows("CREATE TEMP TABLE usage (owner INTEGER PRIMARY KEY, series, size)")
        add = "ON CONFLICT (owner) DO UPDATE"
        add += " SET series = series + excluded.series, size = size + excluded.size"
        for table, (series, size) in _CHARGED.items():
            sums = f"owner, {series} * count(*), coalesce(sum({size.format(table)}), 0)"
            self._rows(f"INSERT INTO usage SELECT {sums} FROM {table} WHERE 1 GROUP BY owner {add}")
            old, new = (
                f"INSERT INTO usage VALUES ({row}.owner, {sign}{series},"
                f" {sign}coalesce({size.format(row)}, 0)) {add};"
                for row, sign in (("old", "-"), ("new", ""))
            )
            for event, action in (("INSERT", new), ("DELETE", old), ("UPDATE", old + new)):
                head = f"CREATE TEMP TRIGGER {table}_{event} AFTER {event} ON {table}"
                self._rows(f"{head} BEGIN {action} END")

    def _rows_of(self, owner: int | None, query: str) -> list[Any]:
        return (
            self._rows(query) if owner is None else self._rows(f"{query} WHERE owner=?", (owner,))
        )

    def _source(self, packed: bytes) -> Source:
        with self._checked():
            return Source.from_fields(Fields.unpack(packed))
