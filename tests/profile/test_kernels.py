"""The C kernels, against hashlib and numpy."""

import hashlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shmprof.languages.llvm.kernels import KeyIndex, hash_names
from shmprof.profile import kernels, values
from shmprof.profile.arrays import starts_of
from shmprof.profile.series import Series
from shmprof.profile.summing import Summer, Unread
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.manifest import Manifest, Rule
from shmprof.protocol.region import KEY_MASK
from shmprof.protocol.source import Source
from tests.support.processes import loss_kinds


def test_names_of_every_length_hash_as_md5_does():
    text = np.random.default_rng(1).bytes(300 * 300)
    sizes = np.arange(300)
    ranges = zip(starts_of(sizes), sizes, strict=True)
    expected = b"".join(hashlib.md5(text[at : at + size]).digest()[:8] for at, size in ranges)
    assert hash_names(text, starts_of(sizes), sizes).tobytes() == expected


@given(st.integers(1, 9), st.integers(1, 5000), st.integers(0, 5000))
def test_sums_and_peaks_equal_numpys(count, length, first):
    arrays = np.random.default_rng(length).integers(0, 2**64, (count, length), np.uint64)
    total, first = np.ones(length, np.uint64), min(first, length - 1)
    peaks = kernels.sum_words(total, list(arrays), first, length)
    assert peaks.tolist() == arrays[:, first:].max(axis=1).tolist()
    assert total.tolist() == [1] * first + (arrays[:, first:].sum(axis=0) + np.uint64(1)).tolist()


@pytest.mark.parametrize(("start", "length"), [(1, 2), (-1, 1), (0, -1), (2**62, 2**62)])
def test_a_range_outside_its_array_is_refused(start, length):
    with pytest.raises(IndexError):
        kernels.gather_ranges(np.ones(2, np.uint64), np.array([start]), np.array([length]))


@given(st.lists(st.integers(0, 64).flatmap(lambda bits: st.integers(0, 2**bits - 1))))
def test_words_are_packed_as_narrow_as_fits_and_come_back(numbers):
    words = np.array(numbers, np.uint64)
    present, width, packed = kernels.pack_words(words)
    narrow = words[words != 0].astype(np.min_scalar_type(max(numbers, default=0)))
    assert (present, packed) == (np.packbits(words != 0).tobytes(), narrow.tobytes())
    assert kernels.unpack_words(len(words), present, width, packed).tolist() == numbers
    for damaged in {packed[:-1], packed + bytes(width)} - {packed}:
        with pytest.raises(MalformedError):
            kernels.unpack_words(len(words), present, width, damaged)


@given(st.lists(st.integers(0, 200), unique=True))
def test_an_index_finds_its_keys_and_no_others(keys):
    found = KeyIndex(np.array(keys, np.uint64)).find(np.arange(201, dtype=np.uint64))
    assert found.tolist() == [keys.index(key) if key in keys else -1 for key in range(201)]


@given(st.integers(1, 12), st.integers(1, 40), st.integers(0, 2**32))
def test_the_slots_of_many_regions_add_up_as_their_rows_do(count, kinds, seed):
    chance, sites, regions, expected = np.random.default_rng(seed), 5, [], Counter()
    for _ in range(count):
        levels = np.zeros((min(kinds, 4), sites, 4), np.uint64)
        for site in range(sites):
            seen = chance.permutation(kinds)[: chance.integers(len(levels) + 1)].tolist()
            errors = (chance.integers(5, size=len(seen)) * chance.integers(2)).tolist()
            for level, value, error in zip(levels, seen, errors, strict=False):
                level[site, :3] = value ^ KEY_MASK, error + 3, error
                expected[site, values.NUMBER, value] += 3
            expected[site, values.UNLISTED, 0] += sum(errors)
            expected[site, values.ERROR, 0] += max(errors, default=0)
        regions.append(kernels.Slots(list(levels), sites, None))
    parts = [kernels.add_slots(regions, *part, values.add_tables) for part in ((0, 2), (2, 5))]
    assert np.concatenate(parts).tolist() == [[*key, n] for key, n in sorted((+expected).items())]


def test_a_summer_loses_no_site_between_its_parts_or_when_it_lets_go_of_copies():
    sites, regions = 100_001, 25
    layout = Manifest.of({"counters": (Rule.SUM, 1)}, b"", format="", build_id=b"").layout
    slots = np.zeros((sites, 4), np.uint64)
    slots[:, 0], slots[:, 1] = 7 ^ KEY_MASK, np.arange(sites) + 1
    mapped = slots.copy()
    mapped.flags.writeable = False
    summer = Summer()
    for level in [slots] * regions + [mapped] * regions:
        series = Series(Source(0, "any", ()), layout, {}, 0.0)
        summer.absorb(series, Unread(slots=[kernels.Slots([level], sites, None)]))
    expected = [[site, values.NUMBER, 7, 2 * regions * (site + 1)] for site in range(sites)]
    assert summer.totals()[series.key].segments["values"].tolist() == expected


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
