"""The C kernels, against hashlib and numpy."""

import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shmprof.profile import kernels
from shmprof.profile.arrays import starts_of
from tests.support.processes import loss_kinds


def test_names_of_every_length_hash_as_md5_does():
    text = np.random.default_rng(1).bytes(300 * 300)
    sizes = np.arange(300)
    ranges = zip(starts_of(sizes), sizes, strict=True)
    expected = b"".join(hashlib.md5(text[at : at + size]).digest()[:8] for at, size in ranges)
    assert kernels.hash_names(text, starts_of(sizes), sizes).tobytes() == expected


@given(st.integers(1, 9), st.integers(1, 5000), st.integers(0, 5000))
def test_sums_and_peaks_equal_numpys(count, length, first):
    arrays = np.random.default_rng(length).integers(0, 2**64, (count, length), np.uint64)
    total, first = np.ones(length, np.uint64), min(first, length - 1)
    peaks = kernels.sum_words(total, list(arrays), first, length)
    assert peaks.tolist() == arrays[:, first:].max(axis=1).tolist()
    assert total.tolist() == [1] * first + (arrays[:, first:].sum(axis=0) + np.uint64(1)).tolist()


@pytest.mark.parametrize(
    ("to", "start", "size"), [(9, 0, 8), (0, 9, 8), (-1, 0, 1), (0, 0, -1), (2**62, 0, 2**62)]
)
def test_a_range_outside_its_array_is_refused(to, start, size):
    arrays = np.zeros(2, np.uint64), np.ones(2, np.uint64)
    with pytest.raises(IndexError):
        kernels.copy_ranges(
            arrays[0], np.array([to]), arrays[1], np.array([start]), np.array([size])
        )


@pytest.fixture
def large_servers(daemon, start, build):
    """Their counters have no hole, so the daemon maps them. With so many, it uses its threads."""
    plugin = build("large.so", "large.c", "-shared", "-fPIC")
    program = build.driver("-Wl,--no-as-needed", plugin)
    return [
        start(program, env=daemon.env).do(f"load 0 {plugin}", f"call 0 {n}") for n in range(1, 10)
    ]


def library_in(snapshot):
    (series,) = [one for one in snapshot.series if one.layout.words > 1_000_000]
    return series


def test_large_regions_add_up_with_ended_and_forgotten_ones(daemon, large_servers):
    large_servers[0].finish()
    daemon.wait_for_folds(left=8)
    daemon.forget(pid=large_servers[8].pid)
    large_servers[8].do("call 0 2")
    series = library_in(daemon.snapshot())
    assert np.count_nonzero(series.segments["counters"] == sum(range(1, 9)) + 2) > 1_000_000
    assert (series.runs, daemon.calls()["plugin_work"]) == (8, 38)


def test_a_large_region_that_is_damaged_costs_only_its_own_counts(daemon, large_servers):
    assert daemon.calls()["plugin_work"] == 45
    large_servers[2].do("setenv SCRIBBLE", "call 0 1")
    assert (daemon.calls()["plugin_work"], loss_kinds(daemon.snapshot())) == (42, ["damaged"])
