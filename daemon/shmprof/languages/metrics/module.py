"""What a series of the format "metric" holds: one named counter or histogram."""

import math
import re
import struct
from itertools import pairwise

from shmprof.mapping.metric import Metric
from shmprof.profile.series import Series
from shmprof.protocol import region
from shmprof.protocol.errors import MalformedError, VersionError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.source import decode_text

_IDENTIFIER = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_BOUND = struct.Struct("<d")


def _billionths(words: list[int], at: int) -> int:
    parts = reversed(words[at : at + region.METRIC_PARTS])
    return sum(int(part * 1000**power) for power, part in enumerate(parts))


def decode(series: Series, manifest: Manifest) -> Metric:
    body = Fields.unpack(manifest.body())
    if not 1 <= (version := body.get("version", int)) <= region.METRIC_VERSION:
        raise VersionError("a metric", version, region.METRIC_VERSION)
    name, raw_bounds = decode_text(body.get("name", bytes)), body.get("bounds", bytes)
    *texts, rest = map(decode_text, body.get("labels", bytes).split(b"\0"))
    keys = texts[::2]
    if rest or len(texts) % 2 or len(set(keys)) < len(keys):
        raise MalformedError("a metric's labels are not pairs with different keys")
    if not all(map(_IDENTIFIER.fullmatch, [name, *keys])) or (raw_bounds and "le" in keys):
        raise MalformedError("a metric's name or one of its keys is not valid")
    count, spare = divmod(len(raw_bounds), _BOUND.size)
    words = series.segments["counts"].tolist() if "counts" in series.segments else []
    if spare or len(words) <= region.METRIC_BUCKETS + count:
        raise MalformedError("a metric has fewer words than its manifest needs")
    bounds = tuple(bound for (bound,) in _BOUND.iter_unpack(raw_bounds))
    if not all(low < high for low, high in pairwise([-math.inf, *bounds, math.inf])):
        raise MalformedError("a histogram's bounds do not increase")
    return Metric(
        series.source,
        name,
        tuple(sorted(zip(keys, texts[1::2], strict=True))),
        _billionths(words, region.METRIC_TOTAL) - _billionths(words, region.METRIC_NEGATIVE),
        bounds,
        tuple(words[region.METRIC_BUCKETS :][: count + 1]) if bounds else (),
        words[region.METRIC_REFUSED],
    )
