"""Opening, versioning and migrating an SQLite file, and explaining its failures."""

import contextlib
import errno
import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from shmprof.protocol.errors import MalformedError, ShmprofError, VersionError
from shmprof.protocol.fields import Fields, pack
from shmprof.system.limits import FILES, low_limits
from shmprof.transport.descriptor import Descriptor

_APPLICATION_ID = int.from_bytes(b"shmp", "big")
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN}
_VACUUM_AT_COMMIT, _VACUUM_IN_STEPS = 1, 2
# Moving a page logs it, its parent and their entries in the map of pages. This is twice as many.
_WRITES_TO_MOVE_A_PAGE = 8

RESTORE = (
    "Nothing in it has been changed. Restore the state directory from a backup, "
    "or move it aside to start empty."
)


class StateError(ShmprofError):
    """The state directory cannot be read or written."""


class NoRoomError(StateError):
    """It cannot be written, most often because its disk is full."""


def no_room(path: str, reason: object) -> StateError:
    other = f"raise {limits}" if (limits := low_limits(FILES)) else "check its permissions"
    return NoRoomError(
        f"cannot write to {path}: {reason}",
        f"Free space on its disk, or {other}. What was saved is intact.",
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
            # It outlives the connection, whose locks would go with any descriptor of the file.
            self._file = Descriptor(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        except OSError as error:
            raise no_room(path, error.strerror) from error
        with self.explained(), contextlib.ExitStack() as undo:
            undo.enter_context(self._file)
            version = self._inspect(len(migrations))
            self.connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            undo.callback(self.connection.close)
            self._prepare(version, migrations)
            self._page_size: int = self.rows("PRAGMA page_size")[0][0]
            undo.pop_all()

    def _prepare(self, version: int, migrations: Sequence[str]) -> None:
        self.connection.execute(f"PRAGMA synchronous = {self._synchronous}")
        if version == 0:
            self.connection.execute("PRAGMA auto_vacuum = FULL")
        self.connection.execute("PRAGMA journal_mode = WAL")
        # Some builds would write zeros over freed pages, which are then cut off the file anyway.
        self.connection.execute("PRAGMA secure_delete = FAST")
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
        try:
            with self.explained():
                self.connection.execute("BEGIN IMMEDIATE")
                try:
                    yield self.connection
                    self._allocate()
                    self.connection.execute("COMMIT")
                finally:
                    if self.connection.in_transaction:
                        self.connection.execute("ROLLBACK")
        except NoRoomError:
            self._empty_log()  # or what did not fit would go on filling the disk
            raise

    def _allocate(self) -> None:
        """
        Take the room for new pages before they are committed to the log. Otherwise a full disk
        could leave a log that can never be copied back, and then nothing could be deleted.
        """
        needed = self.rows("PRAGMA page_count")[0][0] * self._page_size
        try:
            if needed > (size := os.fstat(self._file.fileno()).st_size):
                os.posix_fallocate(self._file.fileno(), size, needed - size)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise no_room(self.path, error.strerror) from error

    @contextlib.contextmanager
    def shrinking(self) -> Iterator[None]:
        """
        For transactions that delete. A commit fills the gaps with pages from the file's end, which
        pass through the log. If the disk may lack room for that, they move afterwards, in steps.
        """
        is_tight = self._free_bytes() < 2 * os.path.getsize(self.path)
        if is_tight:
            self._empty_log()
        mode = _VACUUM_IN_STEPS if is_tight else _VACUUM_AT_COMMIT
        if self.rows("PRAGMA auto_vacuum") != [(mode,)]:
            self.rows(f"PRAGMA auto_vacuum = {mode}")
        yield
        if is_tight:
            self._vacuum_in_steps()

    def _vacuum_in_steps(self) -> None:
        self._empty_log()
        left = self.rows("PRAGMA freelist_count")[0][0]
        while left > 0:
            pages = max(1, self._free_bytes() // (_WRITES_TO_MOVE_A_PAGE * self._page_size))
            with self.explained():  # `execute` would stop after the first page
                self.connection.executescript(f"PRAGMA incremental_vacuum({pages})")
            self._empty_log()
            left -= pages

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def _empty_log(self) -> None:
        with contextlib.suppress(sqlite3.OperationalError):
            self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    @contextlib.contextmanager
    def without_sync(self) -> Iterator[None]:
        """Commits in this block survive a crash at once, but a power cut only after `sync`."""
        self.rows(f"PRAGMA synchronous = {'OFF' if self._synchronous == 'OFF' else 'NORMAL'}")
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
        self._file.close()
