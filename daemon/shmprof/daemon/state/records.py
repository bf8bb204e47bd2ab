"""
processes.db holds the regions that have not been folded, and each owner's keys for manifests.

It is separate from totals.db so that an attach never waits for a fold. A new region goes to the
journal first. Both survive a crash of the daemon but are not synced. `flush` copies the journal to
the database and syncs that, off the event loop.
"""

import contextlib
import functools
import sqlite3
import threading
from collections.abc import Iterable, Iterator

from shmprof.daemon.state import migrations
from shmprof.daemon.state.database import Database, damaged
from shmprof.daemon.state.journal import Journal
from shmprof.daemon.state.region import Region
from shmprof.profile.region_reader import Writer
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.source import Source

_LONG_LOG_PAGES = 4000


class Records:
    """Owns processes.db and its journal. Any thread may use it."""

    def __init__(self, path: str, journal: str, is_kept: bool) -> None:
        self._database = Database(path, migrations.PROCESSES, "NORMAL" if is_kept else "OFF")
        self._journal = Journal(journal, self._database.rows("SELECT copied FROM journal")[0][0])
        self._database.connection.execute("PRAGMA wal_autocheckpoint = 0")
        self._flusher = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        if not is_kept:
            self._flusher.execute("PRAGMA synchronous = OFF")
        self._lock = threading.Lock()
        self._flushed_changes = 0

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """Each begins by copying the journal."""
        with self._lock:
            with self._database.transaction() as connection:
                if waiting := self._journal.waiting:
                    insert = "INSERT INTO regions VALUES (?,?,?,?,?,?,?,?,?,0)"
                    connection.executemany(insert, (one.row for one in waiting))
                    update = "UPDATE regions SET children = children + 1 WHERE id = ?"
                    connection.executemany(update, ((one.parent,) for one in waiting if one.parent))
                    connection.execute("UPDATE journal SET copied = ?", (waiting[-1].serial,))
                yield connection
            self._journal.start_again()

    def _copy_journal(self) -> None:
        if self._journal.waiting:
            with self._transaction():
                pass

    def add_region(self, region: Region, parent: Region | None = None) -> None:
        writer = region.writer
        who = (_pack_source(writer.source, writer.tags), writer.pid, writer.attached_at)
        what = (region.backing, region.size, region.charge, str(region.inode), region.boot)
        with self._lock:
            self._journal.append(parent.id if parent else None, (region.id, *who, *what))

    def remove_regions(self, ids: Iterable[int]) -> None:
        with self._transaction() as connection:
            connection.executemany("DELETE FROM regions WHERE id = ?", ((one,) for one in ids))

    def regions(self) -> list[Region]:
        self._copy_journal()
        with self._lock, self._database.explained():
            rows = self._database.connection.execute("SELECT * FROM regions ORDER BY attached_at")
            try:
                return [_region(*row) for row in rows]
            except (MalformedError, ValueError) as error:
                raise damaged(self._database.path, error) from error

    def add_claim(self, owner: int, key: bytes, build: str, size: int) -> None:
        with self._transaction() as connection:
            connection.execute("REPLACE INTO claims VALUES (?,?,?,?)", (owner, key, build, size))

    def remove_claims(self, claims: Iterable[tuple[int, bytes]]) -> None:
        with self._transaction() as connection:
            connection.executemany("DELETE FROM claims WHERE owner = ? AND key = ?", claims)

    def claims(self) -> list[tuple[int, bytes, str, int]]:
        with self._lock, self._database.explained():
            return self._database.connection.execute("SELECT * FROM claims").fetchall()

    def flush(self) -> None:
        """Sync the log and copy it into the file, which does not block writers."""
        self._copy_journal()
        changes = self._database.connection.total_changes
        if changes == self._flushed_changes:
            return
        with self._database.explained():
            _, pages, _ = self._flusher.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            # SQLite restarts the log only after a checkpoint during which nobody wrote. Under
            # steady load that requires blocking the writers for one short sync.
            if pages > _LONG_LOG_PAGES:
                with self._lock:
                    self._flusher.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self._flushed_changes = changes

    def close(self) -> None:
        self._flusher.close()
        self._journal.close()
        self._database.close()


@functools.lru_cache(16)
def _pack_source(source: Source, tags: frozenset[str]) -> bytes:
    return pack(source.to_fields() | ({"tags": sorted(tags)} if tags else {}))


def _region(
    number: int,
    source: bytes,
    pid: int,
    attached_at: float,
    backing: str,
    size: int,
    charge: int,
    inode: str,
    boot: str,
    children: int,
) -> Region:
    fields = Fields.unpack(source)
    tags = fields.list_of("tags", str) if fields.optional("tags", list) else ()
    writer = Writer(Source.from_fields(fields), pid, attached_at, frozenset(tags))
    return Region(number, writer, backing, size, charge, int(inode), boot, children=children)
