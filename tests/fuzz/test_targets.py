"""A quick, seeded pass over the fuzz targets, and inputs that they must go on refusing."""

import random

import pytest

from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.fields import Fields, pack
from tests.fuzz.seeds import make_seeds
from tests.fuzz.targets import TARGETS


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    return make_seeds(tmp_path_factory.mktemp("seeds"))


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.breadth
def test_a_changed_input_is_taken_or_refused_and_nothing_else(seeds, name):
    chance = random.Random(1)
    outcomes = set()
    for seed in seeds[name]:
        TARGETS[name](seed)
        for _ in range(600 // len(seeds[name])):
            data = bytearray(seed)
            for _ in range(chance.randint(1, 3)):
                data[chance.randrange(len(data))] = chance.choice(
                    [0, 1, 0xFF, chance.randrange(256)]
                )
            try:
                TARGETS[name](bytes(data))
                outcomes.add("taken")
            except ShmprofError:
                outcomes.add("refused")
    assert outcomes == {"taken", "refused"}


def test_a_time_that_is_no_number_is_refused(seeds):
    fields = Fields.unpack(seeds["snapshot"][0]).values
    fields["losses"][0]["time"] = float("nan")
    with pytest.raises(ShmprofError, match="finite"):
        TARGETS["snapshot"](pack(fields))
