"""What a series of the format "metric" holds: one named counter or histogram."""

import math
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from shmprof.formats.listing import Functions
from shmprof.formats.remarks import Remarks, unreadable
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol import region
from shmprof.protocol.errors import MalformedError, ShmprofError, VersionError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.source import Labels, Source, decode_text, format_labels

FORMAT = "metric"

_IDENTIFIER = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")
_BOUND = struct.Struct("<d")


@dataclass(frozen=True)
class Metric:
    """
    A counter has no `bounds`. A histogram has a bucket for each, and one for all above them, and
    these are not cumulative. `refused` amounts were too large or not a number, and are in no total.
    """

    source: Source
    name: str
    labels: Labels
    billionths: int
    bounds: tuple[float, ...]
    buckets: tuple[int, ...]
    refused: int

    @property
    def total(self) -> Decimal:
        """A counter's value, or the sum of a histogram's."""
        return as_decimal(self.billionths)

    def __str__(self) -> str:
        return f"{self.name}{{{format_labels(self.labels)}}}" if self.labels else self.name


def as_decimal(billionths: int) -> Decimal:
    """With no rounding, and no zeros at the end of the fraction."""
    whole, fraction = divmod(abs(billionths), 10**9)
    return Decimal("-" * (billionths < 0) + f"{whole}.{fraction:09}".rstrip("0"))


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


def list_metrics(snapshot: Snapshot, remarks: Remarks) -> list[Metric]:
    """One for each series of this format. The snapshot may have others."""
    metrics = []
    for series in snapshot.series:
        try:
            if series.layout.format == FORMAT:
                metrics.append(decode(series, snapshot.manifests[series.layout.build]))
        except ShmprofError as error:
            remarks.gaps.append(f"left out: {unreadable(series, error)}")
    remarks.gaps += [
        f"{one.source}: {one.refused} amounts were too large or not a number, and the total of "
        f"{one} lacks them"
        for one in metrics
        if one.refused
    ]
    return metrics


def list_functions(snapshot: Snapshot, binaries: Sequence[str] = ()) -> list[Functions]:
    """Each metric as if it were a function, with its value or its number of observations."""
    listed = []
    for series in snapshot.series:
        try:
            one = decode(series, snapshot.manifests[series.layout.build])
        except ShmprofError as error:
            listed.append(Functions.unreadable(error))
            continue
        kind, count = ("histogram", sum(one.buckets)) if one.bounds else ("counter", int(one.total))
        listed.append(Functions.of(f"a named {kind}", "count", [str(one)], [count]))
    return listed
