"""totals.db: the counts of folded regions, losses and marks. One thread uses it."""

import contextlib
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from shmprof.daemon import cursor_store, window_store
from shmprof.daemon.cursor_store import SERIES, CursorStore, series_key, source_key
from shmprof.daemon.database import Database, StateError, seal, unseal
from shmprof.daemon.window_store import WindowStore
from shmprof.profile.encoding import decode_series, encode_series
from shmprof.profile.series import EPOCH_LIMIT, Series, SeriesKey, Totals
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.losses import Loss, combine_losses
from shmprof.protocol.manifest import Layout
from shmprof.protocol.source import Source

MIGRATIONS = [
    """
    CREATE TABLE instance (id TEXT NOT NULL);
    INSERT INTO instance VALUES (lower(hex(randomblob(8))));
    CREATE TABLE series (
        owner INTEGER NOT NULL, source BLOB NOT NULL, build TEXT NOT NULL,
        epoch INTEGER NOT NULL, active_at REAL NOT NULL, counts BLOB,
        UNIQUE (owner, source, build)
    );
    CREATE TABLE losses (
        owner INTEGER NOT NULL, source BLOB NOT NULL, kind TEXT NOT NULL,
        active_at REAL NOT NULL, loss BLOB NOT NULL,
        UNIQUE (owner, source, kind)
    );
    CREATE TABLE marks (
        region INTEGER NOT NULL, kind TEXT NOT NULL, owner INTEGER NOT NULL, reading BLOB NOT NULL,
        UNIQUE (region, kind)
    );
    CREATE TABLE folded (region INTEGER PRIMARY KEY);
    """
    + f"{window_store.SCHEMA}; {cursor_store.SCHEMA}"
]


class Mark(StrEnum):
    """A stored reading of a region that has not been folded."""

    CHECKPOINT = "checkpoint"  # stands in for the region if that is lost
    FLOOR = "floor"  # has been forgotten, and is subtracted from the region


class StoredSeries(NamedTuple):
    key: SeriesKey
    active_at: float
    size: int


@dataclass(frozen=True)
class Usage:
    series: int = 0
    size: int = 0


class Store:
    """Methods that write must be called inside `transaction`."""

    def __init__(self, path: str, find_layout: Callable[[str], Layout]) -> None:
        self._database = Database(path, MIGRATIONS, "FULL")
        self._rows, self._checked = self._database.rows, self._database.checked
        self.without_sync, self.sync = self._database.without_sync, self._database.sync
        self.windows = WindowStore(self._database)
        self.cursors = CursorStore(self._database)
        self._find_layout = find_layout
        self._unsaved_epochs: dict[SeriesKey, int] = {}
        self.instance: str = self._rows("SELECT id FROM instance")[0][0]
        self._marked = set(self._rows("SELECT region, kind FROM marks"))

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self._database.transaction():
                yield
        except BaseException:
            self._marked = set(self._rows("SELECT region, kind FROM marks"))
            raise

    def close(self) -> None:
        self._database.close()

    def series(self, owner: int | None) -> list[StoredSeries]:
        query = "SELECT source, build, active_at, length(counts) FROM series"
        return [
            StoredSeries(SeriesKey(self._source(source), build), active_at, size or 0)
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

    def epoch(self, key: SeriesKey) -> int:
        """A series that only live regions have gets one now, which `save_epochs` makes last."""
        if rows := self._rows(f"SELECT epoch FROM series WHERE {SERIES}", series_key(key)):
            return int(rows[0][0])
        return self._unsaved_epochs.setdefault(key, secrets.randbelow(EPOCH_LIMIT))

    def save_epochs(self, now: float) -> None:
        if not self._unsaved_epochs:
            return
        with self.transaction():
            for key, epoch in self._unsaved_epochs.items():
                row = (*series_key(key), epoch, now)
                self._rows("INSERT OR IGNORE INTO series VALUES (?,?,?,?,?,NULL)", row)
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
        self._rows("REPLACE INTO series VALUES (?,?,?,?,?,?)", row)
        self.cursors.unsettle(series.key)

    def lower_baselines(self, forgotten: Series) -> None:
        """One process's counts have left their series, and the others' must not seem pushed."""
        for cursor in self.cursors.covering(forgotten.source.owner):
            if stored := self.cursors.baseline(cursor, forgotten.key):
                baseline = decode_series(stored, self._find_layout)
                baseline.subtract(forgotten)
                self.cursors.set_baseline(cursor, forgotten.key, encode_series(baseline))

    def renew_epoch(self, key: SeriesKey) -> None:
        epoch = secrets.randbelow(EPOCH_LIMIT)
        self._rows(f"UPDATE series SET epoch=? WHERE {SERIES}", (epoch, *series_key(key)))
        self._unsaved_epochs.pop(key, None)

    def remove_series(self, key: SeriesKey) -> None:
        self.cursors.remove_series(key)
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
            self._rows("REPLACE INTO losses VALUES (?,?,?,?,?)", row)

    def remove_losses(self, source: Source) -> None:
        self._rows("DELETE FROM losses WHERE owner=? AND source=?", source_key(source))

    def expire_losses(self, before: float) -> None:
        """A loss stays for as long as the counts that it qualifies, and until it has been cut."""
        self._rows(
            "DELETE FROM losses WHERE active_at < ? AND NOT EXISTS (SELECT 1 FROM series"
            " WHERE series.owner=losses.owner AND series.source=losses.source)"
            " AND NOT EXISTS (SELECT 1 FROM cursors WHERE coalesce(scope = losses.owner, 1)"
            " AND coalesce(cut_at, 0) < losses.active_at)",
            (before,),
        )

    def mark(self, region: int, kind: Mark) -> tuple[Totals, list[Loss]]:
        totals = Totals()
        if (region, kind) not in self._marked:
            return totals, []
        rows = self._rows("SELECT reading FROM marks WHERE region=? AND kind=?", (region, kind))
        with self._checked():
            fields = unseal(rows[0][0])
            for item in fields.records("series"):
                totals.absorb(decode_series(item, self._find_layout))
            return totals, [Loss.from_fields(item) for item in fields.records("losses")]

    def set_mark(
        self, region: int, kind: Mark, owner: int, totals: Totals, losses: list[Loss]
    ) -> None:
        """A mark replaces the one before it. One that has not changed is not written again."""
        series = [encode_series(one) for one in totals.values()]
        reading = seal({"series": series, "losses": [loss.to_fields() for loss in losses]})
        self._rows(
            "INSERT INTO marks VALUES (?,?,?,?) ON CONFLICT (region, kind)"
            " DO UPDATE SET reading = excluded.reading WHERE reading != excluded.reading",
            (region, kind, owner, reading),
        )
        self._marked.add((region, kind))

    def marked_builds(self) -> set[str]:
        """Also those of regions that are lost, and so refer to no manifest themselves."""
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
        self._marked -= {(region, kind) for kind in Mark}

    def clear_folded(self, regions: Iterable[int]) -> None:
        for region in regions:
            self._rows("DELETE FROM folded WHERE region = ?", (region,))

    def usage(self) -> dict[int, Usage]:
        rows = self._rows(
            "SELECT owner, sum(rows), total(size) FROM ("
            " SELECT owner, 1 AS rows, length(counts) AS size FROM series UNION ALL"
            " SELECT owner, 1, length(loss) FROM losses UNION ALL"
            " SELECT owner, 0, size FROM windows UNION ALL"
            " SELECT owner, 0, length(counts) FROM baselines UNION ALL"
            " SELECT owner, 0, length(delta) FROM outbox UNION ALL"
            " SELECT owner, 0, length(series) FROM rosters UNION ALL"
            " SELECT owner, 0, length(reading) FROM marks) GROUP BY owner"
        )
        return {owner: Usage(series, int(size)) for owner, series, size in rows}

    def _rows_of(self, owner: int | None, query: str) -> list[Any]:
        return (
            self._rows(query) if owner is None else self._rows(f"{query} WHERE owner=?", (owner,))
        )

    def _source(self, packed: bytes) -> Source:
        with self._checked():
            return Source.from_fields(Fields.unpack(packed))
