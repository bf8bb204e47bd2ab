"""The counts of one object file, which is what a .gcda holds."""

import os
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shmprof.languages.gcov.kinds import ARCS, FIRST_RUN, RULES, SEGMENTS, SITE_KINDS
from shmprof.profile import values
from shmprof.profile.arrays import Indices, Words, spread, starts_of
from shmprof.profile.rules import BY_RULE

PRESENT, IDENT, LINE_CHECKSUM, GRAPH_CHECKSUM = range(4)


@dataclass(frozen=True)
class Object:
    """
    `functions` has a row for each, which is all zeros if the linker kept another object's copy. For
    each kind that the object has, `lengths` says how many counters or sites each function has, and
    `counters` holds them end to end, or as a value table. `stamp` ties it to its .gcno.
    """

    path: str
    version: int
    stamp: int
    checksum: int
    functions: NDArray[np.uint32]
    lengths: dict[int, Indices]
    counters: dict[int, Words]
    runs: int
    sum_max: int

    @property
    def is_for_pgo(self) -> bool:
        return FIRST_RUN in self.lengths

    @property
    def present(self) -> Indices:
        return np.flatnonzero(self.functions[:, PRESENT])

    @property
    def peaks(self) -> Indices:
        """The largest arc of each function that is present."""
        peaks = np.zeros(len(self.functions), np.int64)
        if ARCS in self.lengths:
            owners = np.repeat(np.arange(len(peaks)), self.lengths[ARCS])
            np.maximum.at(peaks, owners, self.counters[ARCS].view(np.int64))
        return peaks[self.present]

    @property
    def compilation(self) -> tuple[object, ...]:
        """Equal for the same object file in any program."""
        shape = (len(self.functions), *self.lengths)
        return (os.path.basename(self.path), self.version, self.stamp, self.checksum, shape)

    def agrees_with(self, other: "Object") -> bool:
        """With -frandom-seed every stamp is the same, so the functions have to tell."""
        both = np.intersect1d(self.present, other.present)
        return np.array_equal(self.functions[both], other.functions[both]) and all(
            np.array_equal(own[both], other.lengths[kind][both])
            for kind, own in self.lengths.items()
        )

    def __add__(self, other: "Object") -> "Object":
        """As libgcov adds a run to a file. The two must agree."""
        lengths = {kind: np.maximum(own, other.lengths[kind]) for kind, own in self.lengths.items()}
        counters = {}
        for kind, joint in lengths.items():
            parts = (one._laid_out(kind, joint) for one in (self, other))
            is_site = kind in SITE_KINDS
            merge = values.make_table if is_site else BY_RULE[RULES[SEGMENTS[kind]]].merge
            counters[kind] = merge(*parts)
        return replace(
            self,
            functions=np.maximum(self.functions, other.functions),
            lengths=lengths,
            counters=counters,
            runs=self.runs + other.runs,
            sum_max=self.sum_max + other.sum_max,
        )

    def _laid_out(self, kind: int, lengths: Indices) -> Words:
        """A copy with room for the functions that only `lengths` has."""
        places = spread(starts_of(lengths), self.lengths[kind])
        if kind in SITE_KINDS:
            return values.move_sites(self.counters[kind], np.arange(len(places)), places)
        words = np.zeros(lengths.sum(), np.uint64)
        words[places] = self.counters[kind]
        return words
