"""Series as msgpack fields, the same in a snapshot file and in the daemon's store."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from shmprof.profile.arrays import Words
from shmprof.profile.series import Series
from shmprof.profile.traces import MAX_TRACES, Traces
from shmprof.profile.values import check_table
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import ADDED_SEGMENTS, TRACES, VALUES, Layout
from shmprof.protocol.source import Source


def encode_words(words: Words) -> dict[str, Any]:
    """Most counters are zero or small: store which are not zero, and those as narrow as fits."""
    words = words.ravel()
    present = words != 0
    values = words.compress(present)
    narrow = np.min_scalar_type(int(values.max(initial=0)))
    return {
        "length": len(words),
        "present": zlib.compress(np.packbits(present).tobytes(), 1),
        "width": narrow.itemsize,
        "values": values.astype(narrow).tobytes(),
    }


def decode_words(fields: Fields, length: int) -> Words:
    size = (length + 7) // 8
    try:
        bitmap = zlib.decompressobj().decompress(fields.get("present", bytes), size + 1)
    except zlib.error as error:
        raise MalformedError("a segment's bitmap does not decompress") from error
    width, values = fields.get("width", int), fields.get("values", bytes)
    if len(bitmap) != size or width not in (1, 2, 4, 8):
        raise MalformedError("a segment does not match its manifest")
    present = np.flatnonzero(np.unpackbits(np.frombuffer(bitmap, np.uint8), count=length))
    if len(present) * width != len(values):
        raise MalformedError("a segment's values do not match its bitmap")
    words = np.zeros(length, np.uint64)
    words[present] = np.frombuffer(values, f"<u{width}")
    return words


def _decode_segment(fields: Fields, name: str, layout: Layout) -> Words:
    if name not in (VALUES, TRACES):
        return decode_words(fields, layout.lengths.get(name, layout.words))
    # Each row of a table has a count that is not zero, and each step of a trace but one.
    length = fields.get("length", int)
    if length > 4 * len(fields.get("values", bytes)) + 4 * MAX_TRACES:
        raise MalformedError("a segment is longer than its values")
    words = decode_words(fields, length)
    return (
        check_table(words, layout.sites) if name == VALUES else Traces.from_words(words).to_words()
    )


def encode_series(series: Series) -> dict[str, Any]:
    return series.source.to_fields() | {
        "build": series.layout.build,
        "epoch": series.epoch,
        "since": series.since,
        "runs": series.runs,
        "peak_sum": series.peak_sum,
        "paths": list(series.paths),
        "segments": {name: encode_words(words) for name, words in series.segments.items()},
    }


def encoded_size(series: dict[str, Any]) -> int:
    return sum(len(words["values"]) for words in series["segments"].values())


def decode_series(fields: Fields, find_layout: Callable[[str], Layout]) -> Series:
    layout = find_layout(fields.get("build", str))
    stored = fields.map_of("segments", dict)
    if stored.keys() - ADDED_SEGMENTS != layout.lengths.keys():
        raise MalformedError("a series does not have the segments of its manifest")
    return Series(
        source=Source.from_fields(fields),
        layout=layout,
        segments={name: _decode_segment(Fields(stored[name]), name, layout) for name in stored},
        since=fields.get("since", float),
        epoch=fields.get("epoch", int),
        runs=fields.get("runs", int),
        peak_sum=fields.map_of("peak_sum", int),
        paths=tuple(fields.list_of("paths", bytes)),
    )
