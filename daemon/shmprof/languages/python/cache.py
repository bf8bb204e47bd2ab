"""
Parses from earlier runs. A key is a hash of all that its value depends on, so no entry is ever
stale. A cache that is missing, damaged, busy or full only costs time.
"""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping

from shmprof.system.cache import cache_directory

_NAME = "python-parses-1.sqlite"
_MOST_PAGES = 16384  # of 4 KiB each


def load(keys: Iterable[bytes]) -> dict[bytes, bytes]:
    found = {}
    with contextlib.suppress(OSError, sqlite3.Error), _transaction() as database:
        query = "SELECT CAST(value AS BLOB), checksum FROM parses WHERE key = ?"
        for key in keys:
            for value, checksum in database.execute(query, [key]):
                if value and checksum == zlib.crc32(key + value):
                    found[key] = value
    return found


def save(values: Mapping[bytes, bytes]) -> None:
    rows = [(key, value, zlib.crc32(key + value)) for key, value in values.items()]
    with contextlib.suppress(OSError, sqlite3.Error), _transaction() as database:
        database.executemany("REPLACE INTO parses VALUES (?, ?, ?)", rows)


@contextlib.contextmanager
def _transaction() -> Iterator[sqlite3.Connection]:
    """A database that is damaged or full is deleted, and the next use starts a new one."""
    if (directory := cache_directory()) is None:
        raise PermissionError
    path = os.path.join(directory, _NAME)
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=1)) as database, database:
            database.executescript(
                f"PRAGMA synchronous = OFF; PRAGMA max_page_count = {_MOST_PAGES};"
                "CREATE TABLE IF NOT EXISTS parses (key BLOB PRIMARY KEY, value BLOB, checksum);"
                "BEGIN"
            )
            yield database
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            os.unlink(path)
        raise
