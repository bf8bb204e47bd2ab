"""Stored counts of Go are read with no binary and no source. make.py says what is in the sample."""

import tarfile
from pathlib import Path

from shmprof.formats.export import to_coverprofile, to_lines
from shmprof.profile.snapshot_file import load
from tests.released.go_1.make import SAMPLE
from tests.support.fleet import pulled


def test_the_snapshot_and_the_store_give_the_stock_profile_and_lines(here):
    with tarfile.open(SAMPLE) as archive:
        archive.extractall(here, filter="tar")
    for snapshot in (load("all.snapshot"), pulled()):
        assert to_coverprofile(snapshot)[0] == Path("counts.txt").read_bytes()
        files = {Path(path).name: file for path, file in to_lines(snapshot)[0].items()}
        assert files["shop.go"].functions[22, "shop.price"] == 4
        assert [files["shop.go"].lines[line] for line in (24, 25, 27, 32)] == [4, 2, 1, 1]
