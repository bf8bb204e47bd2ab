"""
Encodes series as msgpack fields, for both snapshot files and the daemon's database.

A series is the merged counts of all processes with the same owner, name, labels and build:

    owner, name, labels, build
    epoch            a random number, which the series keeps until it is forgotten
    since            when its first process attached
    until            optional: the last time at which one is known to have been running
    runs             the number of processes
    peak_sum         each process's largest word, added up by segment
    paths            where the module's binary was last seen
    segments         a map from each segment's name to its words
    racing_threads   optional: no fewer than the threads that raced on plain counters in a process
    stamps           optional: when each word of the summed segments last changed
    blind_until      optional: some counts from before then were forgotten or have expired
    levels           for a gauge, as levels.py defines it

`until`, `racing_threads`, `stamps` and `blind_until` merge by their maximum.

For a live process `until` is the time of the reading, and for an ended one it is when the daemon
saw it end. It is absent where that is unknown, as in data from the first release. A subtraction
keeps the later snapshot's `since` and `until`, and a supplied region has its file's modification
time for both.

A segment's words are stored as `length`, their number; `present`, a zlib-compressed bitmap of those
that are not zero, with the first in the top bit; and `values`, those words in `width` bytes each.

`stamps` has `times`, a list of the different stamps (see stamps.py), and `segments`, stored as
above, with each word's position in that list from 1. A word that is not zero must have one. A
series without stamps has the file's `taken_at` as the bound of all its words.

Besides its manifest's segments, a series can have three that a reader adds:

    inherited   the regions' `inherited` arrays, added up
    values      rows of a site, a scope, a value and a count, in the order of the sites
    traces      how many were seen, and for each of up to 100 its id, its length, and the numbers of
                the words that held its ordinals. The smallest ids are kept.

Scope 0 marks a plain number, 1 an offset in the site's own module, and 2 an unknown target. The row
with scope 3 has the site's evicted counts, and the one with 4 its error. Any other scope is the
first 8 bytes of the target's build, with the top bit set.
"""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from shmprof.profile import kernels
from shmprof.profile.arrays import Words, run_starts
from shmprof.profile.levels import decode_levels, encode_levels
from shmprof.profile.series import Series
from shmprof.profile.stamps import STAMP_LIMIT, Stamps, stamped_segments
from shmprof.profile.traces import MAX_TRACES, Traces
from shmprof.profile.values import check_table
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import ADDED_SEGMENTS, TRACES, VALUES, Layout
from shmprof.protocol.source import Source


def encode_words(words: Words) -> dict[str, Any]:
    """Most counters are zero or small, so write a bitmap and only the nonzero ones, narrowed."""
    present, width, values = kernels.pack_words(words)
    bitmap = zlib.compress(present, 1)
    return {"length": words.size, "present": bitmap, "width": width, "values": values}


def decode_words(fields: Fields, length: int) -> Words:
    try:
        present = zlib.decompressobj().decompress(fields.get("present", bytes), length // 8 + 2)
    except zlib.error as error:
        raise MalformedError("a segment's bitmap does not decompress") from error
    width, values = fields.get("width", int), fields.get("values", bytes)
    return kernels.unpack_words(length, present, width, values)


def _decode_segment(fields: Fields, name: str, layout: Layout) -> Words:
    if name not in (VALUES, TRACES):
        return decode_words(fields, layout.lengths.get(name, layout.words))
    # Bound the length before allocating. Every table row has a nonzero count, and at most one step
    # of each trace is zero.
    length = fields.get("length", int)
    if length > 4 * len(fields.get("values", bytes)) + 4 * MAX_TRACES:
        raise MalformedError("a segment is longer than its values")
    words = decode_words(fields, length)
    return (
        check_table(words, layout.sites) if name == VALUES else Traces.from_words(words).to_words()
    )


def encode_stamps(stamps: Stamps) -> dict[str, Any]:
    """Many words share a stamp, so list the stamps once, and give each word its stamp's number."""
    times = np.zeros(1, np.uint64)
    for own in stamps.values():
        times = np.union1d(times, own[run_starts(own)])
    numbers = {name: np.searchsorted(times, own).astype(np.uint64) for name, own in stamps.items()}
    segments = {name: encode_words(own) for name, own in numbers.items()}
    return {"times": times[1:].tolist(), "segments": segments}


def decode_stamps(fields: Fields, layout: Layout, segments: Mapping[str, Words]) -> Stamps:
    times, saved = fields.list_of("times", int), fields.map_of("segments", dict)
    if max(times, default=0) > STAMP_LIMIT + 1:
        raise MalformedError("a time of a last run is after the year 9998")
    if saved.keys() != set(stamped_segments(layout)):
        raise MalformedError("a series' times of last runs are not for its summed segments")
    table, stamps = np.array([0, *times], np.uint64), {}
    for name, encoded in saved.items():
        numbers = decode_words(Fields(encoded), layout.lengths[name])
        if numbers.max() >= len(table):
            raise MalformedError("a counter refers to a time that its series does not list")
        stamps[name] = table[numbers.view(np.int64)]
        if segments[name][stamps[name] == 0].any():
            raise MalformedError("a counter that has counted has no time of its last run")
    return stamps


def encode_series(series: Series) -> dict[str, Any]:
    optional = {
        "racing_threads": series.racing_threads,
        "until": series.until,
        "blind_until": series.blind_until,
        "stamps": None if series.stamps is None else encode_stamps(series.stamps),
        "levels": series.levels and encode_levels(series.levels),
    }
    return (
        series.source.to_fields()
        | {name: value for name, value in optional.items() if value}
        | {
            "build": series.layout.build,
            "epoch": series.epoch,
            "since": series.since,
            "runs": series.runs,
            "peak_sum": series.peak_sum,
            "paths": list(series.paths),
            "segments": {name: encode_words(words) for name, words in series.segments.items()},
        }
    )


def encoded_size(series: dict[str, Any]) -> int:
    parts = filter(None, [series, series.get("stamps")])
    return sum(len(words["values"]) for part in parts for words in part["segments"].values())


def decode_series(fields: Fields, find_layout: Callable[[str], Layout]) -> Series:
    layout = find_layout(fields.get("build", str))
    saved = fields.map_of("segments", dict)
    if saved.keys() - ADDED_SEGMENTS != layout.lengths.keys():
        raise MalformedError("a series does not have the segments of its manifest")
    segments = {name: _decode_segment(Fields(saved[name]), name, layout) for name in saved}
    stamps = fields.optional("stamps", dict)
    return Series(
        source=Source.from_fields(fields),
        layout=layout,
        segments=segments,
        since=fields.get("since", float),
        epoch=fields.get("epoch", int),
        runs=fields.get("runs", int),
        peak_sum=fields.map_of("peak_sum", int),
        paths=tuple(fields.list_of("paths", bytes)),
        racing_threads=fields.optional("racing_threads", int) or 0,
        until=fields.optional("until", float) or 0.0,
        stamps=None if stamps is None else decode_stamps(Fields(stamps), layout, segments),
        blind_until=fields.optional("blind_until", float) or 0.0,
        levels=decode_levels(fields, layout),
    )
