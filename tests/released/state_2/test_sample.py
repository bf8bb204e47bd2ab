"""Stored stamps open whole. make.py says what is in the sample."""

import sqlite3
import tarfile
from pathlib import Path

import pytest

from shmprof.daemon.state import migrations
from tests.released.state_2.make import SAMPLE
from tests.released.test_schemas import schema_of
from tests.support.commands import shmprof
from tests.support.fleet import duckdb_rows
from tests.support.unused import last_runs, times_in_rows


@pytest.fixture(autouse=True)
def sample(here):
    with tarfile.open(SAMPLE) as archive:
        archive.extractall(here, filter="tar")


def test_the_first_two_steps_make_its_schema():
    fresh = sqlite3.connect(":memory:")
    fresh.executescript(";".join(migrations.TOTALS[:2]))
    assert schema_of(fresh) == schema_of(sqlite3.connect("daemon/state/totals.db"))


def test_the_state_the_snapshot_and_the_store_have_their_times(root, start_daemon):
    daemon = start_daemon(config='[retention]\nage = "100000 d"')
    query = shmprof("sql", "hottest", "--details", "--engine", "duckdb", "--from", "store").stdout
    found = (
        last_runs(env=daemon.env),
        last_runs("stamped.snapshot"),
        times_in_rows(duckdb_rows(query)),
    )
    for times in found:
        assert times["setup"] < float(Path("between").read_text()) < times["handler"]
