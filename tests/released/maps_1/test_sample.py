"""Stored maps give lines with no binary and no source. make.py says what is in the sample."""

import os
import tarfile

import pytest

from shmprof.formats.export import to_lines
from shmprof.profile.snapshot_file import load
from tests.released.maps_1.make import SAMPLE
from tests.support.commands import shmprof
from tests.support.fleet import duckdb_rows, pulled


@pytest.fixture(autouse=True)
def sample(here):
    with tarfile.open(SAMPLE) as archive:
        archive.extractall(here, filter="tar")


def test_the_snapshot_and_the_store_give_lines(monkeypatch):
    monkeypatch.setenv("PATH", "")
    for snapshot in (load("all.snapshot"), pulled()):
        files = to_lines(snapshot)[0]
        assert not any(map(os.path.exists, files))
        assert {os.path.basename(path): dict(file.lines) for path, file in files.items()} == {
            "by_clang.c": {1: 3, 2: 0, 3: 1, 4: 4, 5: 3, 6: 1},
            "by_gcc.c": {1: 3, 2: 0, 3: 1, 4: 4, 5: 3},
            "script.py": {1: 1, 2: 3, 3: 1, 4: 0, 5: 4, 6: 3},
        }


def test_the_tables_have_project_paths_and_lines():
    query = shmprof("sql", "never-run", "--engine", "duckdb", "--from", "store").stdout
    assert [row[:4] for row in duckdb_rows(query)] == [
        ["unused", "", "by_clang.c", 2],
        ["unused", "", "by_gcc.c", 2],
        ["unused", "script.py", "script.py", 4],
    ]
