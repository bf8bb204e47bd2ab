"""A compacted store opens whole, and can be compacted further. make.py says what is in it."""

import tarfile

from tests.released.packs_1.make import SAMPLE
from tests.support.fleet import compact, pulled, queried
from tests.support.history import midnight
from tests.support.processes import calls_in


def test_packs_ledgers_and_templates(here):
    with tarfile.open(SAMPLE) as archive:
        archive.extractall(here, filter="tar")
    late = {"since": midnight("2025-01-31") * 1000}
    for merged in (3, 0):
        for choice, calls in [({}, 4321), ({"hosts": {"a"}}, 301), (late, 4320)]:
            assert calls_in(pulled(**choice))["handler"] == calls
            assert [row[3] for row in queried("hottest", **choice)] == [calls]
        assert [loss.times for loss in pulled().losses] == [4]
        assert compact().merged == merged
