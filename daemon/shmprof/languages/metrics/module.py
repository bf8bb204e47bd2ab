"""What a series of the format "metric" holds: one named counter, histogram, summary or gauge."""

import math
import re
import struct
from dataclasses import replace
from itertools import pairwise

from shmprof.mapping.metric import MODES, Kind, Metric
from shmprof.profile.levels import Keep
from shmprof.profile.series import Series
from shmprof.protocol import region
from shmprof.protocol.errors import MalformedError, VersionError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.source import Labels, decode_text

# The C library writes version 1, and so does Python for all that fits it.
_NEWEST_VERSION = 2

_NAME = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")
_KEY = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_RESERVED = {Kind.HISTOGRAM: "le", Kind.SUMMARY: "quantile", Kind.GAUGE: "pid"}
_BOUND = struct.Struct("<d")


def _billionths(words: list[int], at: int) -> int:
    parts = reversed(words[at : at + region.METRIC_PARTS])
    return sum(int(part * 1000**power) for power, part in enumerate(parts))


def _kind(body: Fields) -> Kind:
    has_bounds = bool(body.get("bounds", bytes))
    name = body.optional("kind", str) or (Kind.HISTOGRAM if has_bounds else Kind.COUNTER)
    if name not in list(Kind) or has_bounds != (name == Kind.HISTOGRAM):
        raise MalformedError("a metric's kind is not known, or does not fit its bounds")
    return Kind(name)


def _labels(body: Fields, kind: Kind) -> Labels:
    *texts, rest = map(decode_text, body.get("labels", bytes).split(b"\0"))
    keys = texts[::2]
    if rest or len(texts) % 2 or len(set(keys)) < len(keys):
        raise MalformedError("a metric's labels are not pairs with different keys")
    if not all(map(_KEY.fullmatch, keys)) or _RESERVED.get(kind) in keys:
        raise MalformedError("one of a metric's keys is not valid")
    return tuple(sorted(zip(keys, texts[1::2], strict=True)))


def decode(series: Series, manifest: Manifest) -> Metric:
    body = Fields.unpack(manifest.body())
    if not 1 <= (version := body.get("version", int)) <= _NEWEST_VERSION:
        raise VersionError("a metric", version, _NEWEST_VERSION)
    name, kind = decode_text(body.get("name", bytes)), _kind(body)
    if not _NAME.fullmatch(name):
        raise MalformedError("a metric's name is not valid")
    described = Metric(series.source, name, _labels(body, kind), 0, (), (), 0, kind)
    described = replace(described, help=body.optional("help", str), until=series.until)
    return (_with_levels if kind == Kind.GAUGE else _with_counts)(described, series, body)


def _with_levels(metric: Metric, series: Series, body: Fields) -> Metric:
    mode = body.get("mode", str)
    keep = MODES.get(mode.removeprefix("live"))
    expected = Keep.NONE if keep and mode.startswith("live") else keep
    if series.levels is None or series.levels.keep != expected:
        raise MalformedError("a gauge's mode is not known, or does not fit its segment")
    return replace(metric, mode=mode, levels=series.levels)


def _with_counts(metric: Metric, series: Series, body: Fields) -> Metric:
    raw_bounds = body.get("bounds", bytes)
    count, spare = divmod(len(raw_bounds), _BOUND.size)
    words = series.segments["counts"].tolist() if "counts" in series.segments else []
    if spare or len(words) <= region.METRIC_BUCKETS + count:
        raise MalformedError("a metric has fewer words than its manifest needs")
    bounds = tuple(bound for (bound,) in _BOUND.iter_unpack(raw_bounds))
    if not all(low < high for low, high in pairwise([-math.inf, *bounds, math.inf])):
        raise MalformedError("a histogram's bounds do not increase")
    added, taken = (_billionths(words, at) for at in (region.METRIC_TOTAL, region.METRIC_NEGATIVE))
    buckets = () if metric.kind == Kind.COUNTER else words[region.METRIC_BUCKETS :][: count + 1]
    refused = words[region.METRIC_REFUSED]
    return replace(
        metric, billionths=added - taken, bounds=bounds, buckets=tuple(buckets), refused=refused
    )
