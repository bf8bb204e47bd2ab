"""What earlier releases stored opens whole. make.py says what is in each sample."""

import tarfile
from pathlib import Path

import pytest

from shmprof.formats.functions import list_functions
from shmprof.profile.snapshot_file import load
from tests.support.commands import shmprof
from tests.support.fleet import duckdb_rows, pulled, push
from tests.support.processes import sites_in
from tests.support.python import samples_in

SAMPLES = sorted(Path(__file__).parent.glob("*.tar.xz"))
PUSHED = {"llvm": 2, "gcc": 3, "python": 4}
EVERYTHING = PUSHED | {"llvm{k=v}": 5}


@pytest.fixture(params=SAMPLES, ids=lambda path: path.name, autouse=True)
def sample(request, here):
    with tarfile.open(request.param) as archive:
        archive.extractall(here, filter="tar")


def handled(snapshot):
    calls = {}
    for series, functions in zip(
        snapshot.series, list_functions(snapshot, ["gcc-driver.gcno"]), strict=True
    ):
        if count := dict(zip(functions.names, functions.counts, strict=True)).get("handler"):
            calls[str(series.source)] = count
    return calls


def test_snapshot_files():
    snapshot = load("all.snapshot")
    assert (handled(snapshot), handled(load("window.snapshot"))) == (EVERYTHING, {"gcc": 3})
    samples = samples_in(snapshot)
    assert (samples["requests_total{route=/}"], samples["seconds_sum"]) == (4, 1.0)
    for kind in ("profdata", "gcda", "coveragepy"):
        shmprof("export", "--format", kind, "-o", kind, "--strict", "all.snapshot")


def test_a_supplied_region():
    (site,) = sites_in(load("supplied.region"), "dispatch")
    assert site.values == [("handler", 9), ("setup", 1)]


def test_a_store():
    assert handled(pulled()) == PUSHED
    query = shmprof(
        "sql", "hottest", "--engine", "duckdb", "--from", "store", "--name", "gcc"
    ).stdout
    assert {row[0]: row[-1] for row in duckdb_rows(query)}["handler"] == 3


def test_a_state_directory_with_a_region_windows_and_a_cursor(root, start_daemon):
    daemon = start_daemon(backing="file", config='[retention]\nage = "100000 d"')
    assert handled(daemon.snapshot()) == EVERYTHING
    assert handled(daemon.snapshot(window="stopped")) == {"gcc": 3}
    assert handled(daemon.snapshot(window="open")) == {"python": 4, "llvm{k=v}": 5}
    push(daemon, host="sample")
    assert handled(pulled()) == EVERYTHING
