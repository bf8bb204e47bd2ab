"""Reading regions that were laid out by hand."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shmprof.profile.region_reader import RegionReader
from shmprof.profile.snapshot_file import load
from shmprof.protocol.errors import ShmprofError
from shmprof.transport.memory import create_memfd
from tests.support.client import PAGE, RawClient, manifest, region_bytes
from tests.support.processes import loss_kinds


def tagged(tag, count):
    return tag << 56 | count


def read(data):
    Path("region").write_bytes(data)
    return load("region")


def test_a_tagged_word_gets_its_own_correction_and_the_origin_comes_off():
    live = [5, tagged(0x81, 10), tagged(0x80, 10), tagged(0x85, 10), 3]
    corrections = [tagged(0x81, 100), tagged(0x80, 1000)] * 5
    origin = [2, 0, 10, 0, 9]
    entry = {"corrections": 2 * PAGE + 5 * 8, "origin": 2 * PAGE + 15 * 8}
    data = (
        region_bytes(live, manifest(5), entry=entry)
        + np.array(corrections + origin, np.uint64).tobytes()
    )
    assert read(data).series[0].segments["counters"].tolist() == [3, 110, 1000, 10, 0]


def test_a_mapped_array_adds_up_without_being_written_to(daemon):
    words = 1 << 17
    with contextlib.ExitStack() as stack:
        for count in (1, 20, 300):
            client = stack.enter_context(RawClient(daemon.socket))
            client.attach(size=2 * PAGE + words * 8, described=manifest(words))
            client.write(region_bytes([count] * words))
        for _ in range(2):
            assert set(daemon.snapshot().series[0].segments["counters"].tolist()) == {321}
        daemon.forget()
        client.write(region_bytes([305] * words))
        assert set(daemon.snapshot().series[0].segments["counters"].tolist()) == {5}


def test_a_module_that_never_became_ready_is_a_loss_and_not_a_count():
    snapshot = read(region_bytes([tagged(0x80, 0)], manifest(1), entry={"flags": 0}))
    assert (snapshot.series, loss_kinds(snapshot)) == ((), ["unfinished"])


def test_a_daemons_region_says_where_its_manifests_are():
    with pytest.raises(ShmprofError, match="Ask that daemon"):
        read(region_bytes([1]))


@given(st.sets(st.integers(0, 99), max_size=8), st.integers(0, 20), st.integers(21, 100))
def test_a_sparse_array_reads_as_a_dense_one_and_stays_sparse(pages, first, last):
    with create_memfd("sparse", 101 * PAGE) as memory:
        for page in pages:
            os.pwrite(memory.fileno(), bytes([page + 1]) * 100, (1 + page) * PAGE + 50)
        blocks = os.fstat(memory.fileno()).st_blocks
        start, size = (1 + first) * PAGE, (last - first) * PAGE
        words = RegionReader(memory.fileno(), 101 * PAGE).words(start, size // 8)
        assert words.tobytes() == os.pread(memory.fileno(), size, start)
        assert os.fstat(memory.fileno()).st_blocks == blocks
