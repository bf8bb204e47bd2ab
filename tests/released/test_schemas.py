"""A released step of a migration makes what it made in that release."""

import contextlib
import sqlite3
import tarfile
from pathlib import Path

import pytest

from shmprof.daemon.state import migrations


def schema_of(connection):
    with contextlib.closing(connection):
        rows = connection.execute("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
        return {name: sql.split() for name, sql in rows}


@pytest.mark.parametrize(
    ("name", "steps"), [("totals.db", migrations.TOTALS), ("processes.db", migrations.PROCESSES)]
)
def test_the_first_step_makes_the_first_releases_schema(here, name, steps):
    with tarfile.open(Path(__file__).with_name("0.1.tar.xz")) as archive:
        archive.extractall(here, filter="tar")
    fresh = sqlite3.connect(":memory:")
    fresh.executescript(steps[0])
    assert schema_of(fresh) == schema_of(sqlite3.connect(f"daemon/state/{name}")) != {}
