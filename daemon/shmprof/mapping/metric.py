"""A named counter or histogram."""

from dataclasses import dataclass
from decimal import Decimal

from shmprof.protocol.source import Labels, Source, format_labels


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
