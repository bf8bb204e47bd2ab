"""Series as msgpack fields, the same in a snapshot file and in the daemon's store."""

import zlib
from collections.abc import Callable
from typing import Any

from shmprof.profile import kernels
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
