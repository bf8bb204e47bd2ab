"""A named counter, histogram, summary or gauge."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from shmprof.profile.levels import Keep, Levels, Value, reduced
from shmprof.protocol.source import Labels, Source, format_labels


class Kind(StrEnum):
    COUNTER = "counter"
    HISTOGRAM = "histogram"
    SUMMARY = "summary"
    GAUGE = "gauge"


# What each mode of a gauge makes of its processes' values. With "live" before it, a mode has only
# those that run.
MODES = {
    "all": Keep.EACH,
    "sum": Keep.SUM,
    "min": Keep.MIN,
    "max": Keep.MAX,
    "mostrecent": Keep.LAST,
}


@dataclass(frozen=True)
class Metric:
    """
    Only a histogram has `bounds`. It has a bucket for each, and one for all above them, and these
    are not cumulative. A summary has that last one alone. `refused` amounts were too large or not a
    number, and are in no total. A gauge has a `mode` and `levels`, and no total. `help` is None
    unless the metric was made through prometheus_client's interface.
    """

    source: Source
    name: str
    labels: Labels
    billionths: int
    bounds: tuple[float, ...]
    buckets: tuple[int, ...]
    refused: int
    kind: Kind = Kind.COUNTER
    help: str | None = None
    mode: str = ""
    levels: Levels | None = None
    until: float = 0.0  # when one of its processes last ran

    @property
    def total(self) -> Decimal:
        """A counter's value, or the sum of a histogram's or a summary's."""
        return as_decimal(self.billionths)

    def __str__(self) -> str:
        return f"{self.name}{{{format_labels(self.labels)}}}" if self.labels else self.name


def gauge_values(mode: str, levels: Levels) -> list[tuple[int | None, float]]:
    """One number with no pid, or one for each pid. A running process hides an ended namesake."""
    keep = MODES[mode.removeprefix("live")]
    if keep != Keep.EACH:
        return [(None, one.number) for one in reduced(keep, levels.ended + levels.running)]
    ordered: list[Value] = [*levels.ended, *sorted(levels.running, key=lambda one: one.time)]
    return sorted({one.pid: one.number for one in ordered}.items())


def as_decimal(billionths: int) -> Decimal:
    """With no rounding, and no zeros at the end of the fraction."""
    whole, fraction = divmod(abs(billionths), 10**9)
    return Decimal("-" * (billionths < 0) + f"{whole}.{fraction:09}".rstrip("0"))
