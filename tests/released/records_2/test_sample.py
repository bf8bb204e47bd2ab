"""A stored journal is read. make.py says what is in the sample."""

import sqlite3
import tarfile

import pytest

from shmprof.daemon.state import migrations
from tests.released.records_2.make import SAMPLE
from tests.released.test_schemas import schema_of


@pytest.fixture(autouse=True)
def sample(here):
    with tarfile.open(SAMPLE) as archive:
        archive.extractall(here, filter="tar")


def test_the_first_two_steps_make_its_schema():
    fresh = sqlite3.connect(":memory:")
    fresh.executescript(";".join(migrations.PROCESSES[:2]))
    assert schema_of(fresh) == schema_of(sqlite3.connect("daemon/state/processes.db"))


def test_the_process_of_the_journal_is_not_lost_in_silence(root, start_daemon):
    (loss,) = start_daemon(config='[retention]\nage = "100000 d"').snapshot().losses
    assert (loss.source.name, loss.kind) == ("journalled", "unrecovered")
