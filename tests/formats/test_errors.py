"""What a caller of the export functions sees when they fail."""

import traceback

import pytest

from shmprof.formats import export
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError


@pytest.mark.parametrize("name", export.__all__)
def test_a_failure_that_repeats_keeps_nothing_of_the_earlier_ones(name):
    depths, kind = set(), ["gcda"] if name == "to_format" else []
    for _ in range(3):
        with pytest.raises(ShmprofError) as raised:
            getattr(export, name)(Snapshot.of([], {}, [], 0.0), *kind)
        depths.add(len(traceback.extract_tb(raised.value.__traceback__)))
    assert len(depths) == 1
