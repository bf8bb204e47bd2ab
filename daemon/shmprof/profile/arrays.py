"""Vectorised operations on many ranges of different lengths, where a Python loop is too slow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Indices = NDArray[np.int64]


def starts_of(lengths: Indices) -> Indices:
    """Where each range starts when they lie end to end."""
    starts: Indices = np.cumsum(lengths) - lengths
    return starts


def spread(starts: Indices, lengths: Indices, step: int = 1) -> Indices:
    """The indices of all the ranges, one after the other."""
    indices: Indices = np.repeat(starts - starts_of(lengths) * step, lengths)
    indices += np.arange(0, len(indices) * step, step)
    return indices


def sums_of(values: NDArray[Any], lengths: Indices) -> NDArray[Any]:
    """The sum of each range when they lie end to end. A range may be empty."""
    running = np.concatenate([np.zeros(1, values.dtype), np.cumsum(values)])
    ends = np.cumsum(lengths)
    sums: NDArray[Any] = running[ends] - running[ends - lengths]
    return sums


def run_starts(values: NDArray[Any]) -> Indices:
    """Where each run of equal values starts."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]])[: len(values)])
