"""Stored gauges and summaries, and the first release beside them. See make.py for the sample."""

import ast
import json
import tarfile
from pathlib import Path

import pytest

from shmprof.formats.export import to_prometheus
from shmprof.profile.snapshot_file import load
from tests.released.metrics_2.make import SAMPLE
from tests.support.metered import Twins, parsed
from tests.support.release import old_environment, old_shmprof


@pytest.fixture(autouse=True)
def sample(here):
    with tarfile.open(SAMPLE) as archive:
        archive.extractall(here, filter="tar")


def compare(text, name):
    saved = json.loads(Path(f"{name}.json").read_text())
    return parsed(text, dict(saved["numbers"])), ast.literal_eval(saved["samples"])


def test_each_gives_the_scrape_of_prometheus_client(root, start_daemon):
    daemon = start_daemon(config='[retention]\nage = "100000 d"')
    stored = load("all.snapshot"), daemon.snapshot(), load("seats.region")
    for snapshot, name in zip(stored, ("daemon", "daemon", "seats"), strict=True):
        text, remarks = to_prometheus(snapshot)
        found, expected = compare(text, name)
        assert (found, remarks.gaps) == (expected, [])


@pytest.mark.wide
def test_the_first_release_reads_the_counters_and_names_what_it_cannot_read():
    result = old_shmprof("export", "--format", "prometheus", "-o", "-", "all.snapshot")
    found, expected = compare(result.stdout.encode(), "daemon")
    families = {key for key in found if isinstance(key, str)}
    assert families == {"requests", "shop_cart_failures_times", "size"}
    counters = {key for key in expected if key[0].endswith("_total")}
    assert {key: found[key] for key in counters} == {key: expected[key] for key in counters}
    assert "a metric has version 2" in result.stderr


@pytest.mark.wide
def test_a_daemon_of_the_first_release_gives_no_wrong_gauge(start, start_daemon):
    daemon = start_daemon("old", env=old_environment())
    twins = Twins(start, daemon.env)
    twins.run(0, "attach()")
    twins.recycle([1, 2])
    text, remarks = to_prometheus(daemon.snapshot())
    found = parsed(text, {})
    assert found.items() <= twins.expected().items()
    assert (found["price"][0], "busy" in found) == ("summary", False)
    assert ["Upgrade the daemon" in gap for gap in remarks.gaps] == [True]
