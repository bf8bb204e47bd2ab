"""Opening, versioning and migrating an SQLite file, and explaining its failures."""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from shmprof.protocol.errors import MalformedError, ShmprofError, VersionError
from shmprof.protocol.fields import Fields, pack

_APPLICATION_ID = int.from_bytes(b"shmp", "big")
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN}

RESTORE = (
    "Nothing in it has been changed. Restore the state directory from a backup, "
    "or move it aside to start empty."
)


class StateError(ShmprofError):
    """The state directory cannot be read or written."""


def no_room(path: str, reason: object) -> StateError:
    return StateError(
        f"cannot write to {path}: {reason}",
        "Free space on its disk, or check its permissions. What was saved is intact.",
    )


def damaged(path: str, reason: object) -> StateError:
    return StateError(f"{path} is damaged: {reason}", RESTORE)


def sealed(data: bytes) -> bytes:
    """Append a checksum, because SQLite does not check the content of blobs."""
    return data + zlib.crc32(data).to_bytes(4, "little")


def unsealed(blob: bytes) -> memoryview:
    data = memoryview(blob)[:-4]
    if zlib.crc32(data).to_bytes(4, "little") != blob[-4:]:
        raise MalformedError("a saved value does not match its checksum")
    return data


def seal(fields: dict[str, Any]) -> bytes:
    return sealed(pack(fields))


def unseal(blob: bytes) -> Fields:
    return Fields.unpack(unsealed(blob))


class Database:
    """
    Owns one SQLite connection, which one thread at a time may use. Step N of `migrations` takes the
    file from version N to N + 1.
    """

    def __init__(self, path: str, migrations: Sequence[str], synchronous: str) -> None:
        self.path = path
        self._synchronous = synchronous
        self._is_synced = True
        try:
            os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        except OSError as error:
            raise no_room(path, error.strerror) from error
        with self.explained():
            version = self._inspect(len(migrations))
            self.connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            try:
                self._prepare(version, migrations)
            except sqlite3.Error:
                self.close()
                raise

    def _prepare(self, version: int, migrations: Sequence[str]) -> None:
        if version == 0:
            self.connection.execute("PRAGMA auto_vacuum = FULL")
        self.connection.execute("PRAGMA journal_mode = WAL")
        self.connection.execute(f"PRAGMA synchronous = {self._synchronous}")
        for number, step in enumerate(migrations[version:], version + 1):
            self.connection.executescript(
                f"BEGIN; {step}; PRAGMA application_id = {_APPLICATION_ID};"
                f"PRAGMA user_version = {number}; COMMIT"
            )
        self.connection.execute("PRAGMA journal_size_limit = 0")

    def _inspect(self, newest: int) -> int:
        """Return the file's version. It is opened read-only, so a refused file is not changed."""
        uri = "file:" + "".join(f"%{byte:02x}" for byte in os.fsencode(self.path)) + "?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as reader:
            (application,) = reader.execute("PRAGMA application_id").fetchone()
            (version,) = reader.execute("PRAGMA user_version").fetchone()
            has_tables = reader.execute("SELECT 1 FROM sqlite_master").fetchone()
            if application != _APPLICATION_ID and (application or version or has_tables):
                raise StateError(f"{self.path} belongs to another program", "Move it aside.")
            if version > newest:
                raise VersionError(self.path, version, newest)
            (verdict,) = reader.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise damaged(self.path, " ".join(verdict.split()))
            return int(version)

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _NO_ROOM or code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_BUSY):
                raise no_room(self.path, error) from error
            raise damaged(self.path, error) from error

    @contextlib.contextmanager
    def checked(self) -> Iterator[None]:
        """Report a value that fails to decode as damage to the database."""
        try:
            yield
        except MalformedError as error:
            raise damaged(self.path, error.cause) from error

    def rows(self, query: str, values: tuple[object, ...] = ()) -> list[Any]:
        with self.explained():
            return self.connection.execute(query, values).fetchall()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.explained():
            self.connection.execute("BEGIN IMMEDIATE")
            try:
                yield self.connection
                self.connection.execute("COMMIT")
            finally:
                if self.connection.in_transaction:
                    self.connection.execute("ROLLBACK")

    @contextlib.contextmanager
    def without_sync(self) -> Iterator[None]:
        """Commits in this block survive a crash at once, but a power cut only after `sync`."""
        self.rows("PRAGMA synchronous = NORMAL")
        self._is_synced = False
        try:
            yield
        finally:
            self.rows(f"PRAGMA synchronous = {self._synchronous}")

    def sync(self) -> None:
        if not self._is_synced:
            self.rows("PRAGMA wal_checkpoint(PASSIVE)")  # a checkpoint syncs the log first
            self._is_synced = True

    def close(self) -> None:
        self.connection.close()
