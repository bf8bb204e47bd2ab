"""A stored region with lanes opens whole. make.py says what is in the sample."""

import tarfile

from shmprof.profile.snapshot_file import load
from tests.released.regions_2.make import SAMPLE
from tests.support.processes import calls_in


def test_a_region_with_lanes_and_a_snapshot_with_racing_threads(here):
    with tarfile.open(SAMPLE) as archive:
        archive.extractall(here, filter="tar")
    lanes, racing = load("lanes.region"), load("racing.snapshot")
    assert (calls_in(lanes)["toil"], calls_in(lanes)["handler"], lanes.losses) == (5020, 3, ())
    assert (lanes.series[0].racing_threads, racing.series[0].racing_threads) == (0, 2)
