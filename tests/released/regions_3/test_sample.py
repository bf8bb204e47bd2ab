"""A stored region with a bundle opens whole. make.py says what is in the sample."""

import tarfile
from pathlib import Path

from shmprof.profile.snapshot_file import load
from shmprof.protocol.region import HEADER, Header
from tests.released.regions_3.make import SAMPLE
from tests.support.python import samples_in


def test_a_region_with_a_bundle(here):
    with tarfile.open(SAMPLE) as archive:
        archive.extractall(here, filter="tar")
    assert Header._make(HEADER.unpack_from(Path("bundles.region").read_bytes())).version == 3
    snapshot = load("bundles.region")
    expected = {f"jobs_total{{kind={number}}}": 100 + number for number in range(12)}
    assert (samples_in(snapshot), snapshot.losses) == (expected, ())
