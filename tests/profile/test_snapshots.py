"""Merging, saving and loading, on made-up counts."""

import gzip
import os
import stat
import struct
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shmprof.profile.rules import gather_segments
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot, merge
from shmprof.profile.snapshot_file import decode_snapshot, encode_snapshot, load
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.losses import Loss
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.source import Source
from shmprof.system.output import write_output
from tests.support.client import manifest
from tests.support.mounts import small_disk

WORDS = 11
MANIFEST = Manifest.parse(manifest(WORDS))


def snapshot_of(counts_by_name):
    series = [
        Series(
            Source(0, name, ()),
            MANIFEST.layout,
            {"counters": np.array(counts, np.uint64)},
            1.0,
            5,
            1,
        )
        for name, counts in counts_by_name.items()
    ]
    losses = [Loss(Source(0, "lost", (("k", "v"),)), "damaged", 2.0, pids=(7,))]
    return Snapshot.of(series, {MANIFEST.layout.build: MANIFEST}, losses, 3.0)


def counts_of(snapshot):
    return {one.source.name: one.segments["counters"].tolist() for one in snapshot.series}


counts = st.lists(st.just(0) | st.integers(0, 2**56), min_size=WORDS, max_size=WORDS)
contents = st.dictionaries(st.sampled_from("abc"), counts)
SAVED = encode_snapshot(snapshot_of({"a": range(WORDS)}))


@given(contents)
def test_a_saved_snapshot_loads_unchanged(content):
    original = snapshot_of(content)
    loaded = decode_snapshot(encode_snapshot(original))
    assert (counts_of(loaded), loaded.losses, loaded.manifests) == (
        content,
        original.losses,
        original.manifests,
    )


@given(st.lists(contents, min_size=1, max_size=4))
def test_a_merge_adds_series_by_series_and_leaves_its_inputs_alone(parts):
    snapshots = [snapshot_of(part) for part in parts]
    expected = {
        name: [sum(column) for column in zip(*(p[name] for p in parts if name in p), strict=True)]
        for name in set().union(*parts)
    }
    merged = merge(snapshots)
    assert counts_of(merged) == expected
    assert encode_snapshot(merge(reversed(snapshots))) == encode_snapshot(merged)
    assert [counts_of(snapshot) for snapshot in snapshots] == parts
    assert [loss.times for loss in merged.losses] == [len(parts)]


@given(counts, counts)
def test_subtraction_stops_at_zero(later, earlier):
    series = snapshot_of({"a": later}).series[0].copy()
    series.subtract(snapshot_of({"a": earlier}).series[0])
    assert series.segments["counters"].tolist() == [
        max(0, a - b) for a, b in zip(later, earlier, strict=True)
    ]


def test_interleaved_runs_are_gathered_by_segment():
    runs = [[0, 2, "a"], [2, 1, "b"], [3, 2, "a"]]
    layout = Manifest.parse(manifest(segments={"a": "sum", "b": "sum"}, runs=runs)).layout
    segments = gather_segments(layout, [np.arange(at, at + n) for at, n, _ in layout.runs])
    assert {name: words.tolist() for name, words in segments.items()} == {
        "a": [0, 1, 3, 4],
        "b": [2],
    }


def test_every_truncation_and_every_changed_byte_is_noticed():
    for at in range(len(SAVED)):
        for damaged in (SAVED[:at], SAVED[:at] + bytes([SAVED[at] ^ 1]) + SAVED[at + 1 :]):
            with pytest.raises(MalformedError):
                decode_snapshot(damaged)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "it is empty"),
        (SAVED[:5], "cut short"),
        (SAVED[:-9], "cut short at"),
        (SAVED + b"\n", "damaged"),
        (SAVED[:8] + struct.pack("<I", 2) + SAVED[12:], "version 2.*Upgrade"),
        (gzip.compress(SAVED, mtime=0), "gzip"),
        (b"\x81rforpl\xff" + bytes(99), "profraw"),
        (b"SF:main.c\n", "something else"),
        (bytes(4096), "nothing has attached"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_loaded_says_what_it_is(content, words):
    Path("input").write_bytes(content)
    with pytest.raises(ShmprofError, match=words):
        load("input")


def test_an_output_keeps_its_link_and_its_mode():
    Path("target").write_text("old")
    os.chmod("target", 0o600)
    os.symlink("target", "link")
    write_output("link", b"new")
    assert (os.readlink("link"), Path("target").read_text()) == ("target", "new")
    assert stat.S_IMODE(os.stat("target").st_mode) == 0o600


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    writer = threading.Thread(target=write_output, args=["pipe", b"through"])
    writer.start()
    assert Path("pipe").read_bytes() == b"through"
    writer.join()
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(root, here):
    with small_disk(here / "disk", "16k"):
        write_output("disk/out", b"old")
        with pytest.raises(ShmprofError, match="No space left"):
            write_output("disk/out", bytes(100_000))
        assert (os.listdir("disk"), Path("disk/out").read_bytes()) == (["out"], b"old")
