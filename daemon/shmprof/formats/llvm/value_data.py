"""
A function's value data, which is the same in raw and in indexed profiles.

It is its size and its number of kinds, and then for each kind that has sites: the kind and its
number of sites, a byte for each site with its number of values, and each value with its count.
"""

import numpy as np
from numpy.typing import NDArray

from shmprof.formats.llvm.profile import Functions, Profile, site_counts, site_kinds, sites_of
from shmprof.formats.llvm.records import SIZE
from shmprof.profile import values
from shmprof.profile.arrays import Indices, Words, spread, starts_of, sums_of
from shmprof.profile.values import COUNT, SCOPE, SITE, VALUE
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.region import MAX_VALUES_PER_SITE


def _head_sizes(sites: Indices) -> Indices:
    return np.where(sites > 0, 1 + (sites + 7) // 8, 0) * 8


class ValueData:
    """For these functions of a profile, in their order. `sizes` has the bytes that each takes."""

    def __init__(self, profile: Profile, functions: Functions) -> None:
        self._has_sites = site_counts(functions) > 0
        functions = functions.compress(self._has_sites)
        sites = sites_of(functions)
        rows = values.move_sites(profile.values, sites, np.arange(len(sites)))
        self._rows = _as_llvm_lists_them(rows, site_kinds(functions["sites"]))
        self._per_site = np.bincount(self._rows[:, SITE].astype(np.int64), minlength=len(sites))
        self._sites = functions["sites"].astype(np.int64)
        self._per_kind = sums_of(self._per_site, self._sites.ravel())
        self._kind_sizes = _head_sizes(self._sites) + 16 * self._per_kind.reshape(self._sites.shape)
        self.sizes = np.full(len(self._has_sites), 8)
        self.sizes[self._has_sites] += self._kind_sizes.sum(axis=1)

    def write(self, data: NDArray[np.uint8], words: Words, at: Indices) -> None:
        """`words` views `data` at every byte. A site with no values still has to be there."""
        heads = self.sizes.copy()
        heads[self._has_sites] |= (self._sites > 0).sum(axis=1) << 32
        words[at] = heads
        kind_at = at[self._has_sites, None] + 8 + self._kind_sizes.cumsum(axis=1) - self._kind_sizes
        present = self._sites > 0
        words[kind_at[present]] = np.nonzero(present)[1] | self._sites[present] << 32
        data[spread(kind_at.ravel() + 8, self._sites.ravel())] = self._per_site
        pair_at = spread((kind_at + _head_sizes(self._sites)).ravel(), self._per_kind, 16)
        words[pair_at], words[pair_at + 8] = self._rows[:, VALUE], self._rows[:, COUNT]


def _as_llvm_lists_them(rows: Words, kinds: Indices) -> Words:
    """
    An unknown target has the value 0. So has what evictions took from a site of targets, since the
    compiler weighs a target against the sum of its site. That goes in pieces of the site's error,
    as no one target among them can be larger, and a single piece could outrank a real one.
    """
    rows[rows[:, SCOPE] == values.UNKNOWN, VALUE] = 0
    listed = rows[values.is_listed(rows)]
    errors = np.zeros(len(kinds), np.uint64)
    errors[rows[rows[:, SCOPE] == values.ERROR, SITE]] = rows[rows[:, SCOPE] == values.ERROR, COUNT]
    unlisted = rows[(rows[:, SCOPE] == values.UNLISTED) & (kinds[rows[:, SITE]] != SIZE)]
    sites, totals = unlisted[:, SITE].astype(np.int64), unlisted[:, COUNT]
    room = MAX_VALUES_PER_SITE - np.bincount(listed[:, SITE].astype(np.int64), None, len(kinds))
    wanted = (totals - np.uint64(1)) // np.maximum(errors[sites], np.uint64(1)) + np.uint64(1)
    pieces = np.minimum(wanted, room[sites].astype(np.uint64))
    times = pieces.astype(np.int64)
    nth = spread(np.zeros_like(times), times).astype(np.uint64)
    counts = (np.repeat(totals, times) + nth) // np.repeat(pieces, times)
    return values.by_count(
        np.concatenate([listed, values.make_rows(np.repeat(sites, times), 0, 0, counts)])
    )


def read_value_data(words: Words, sites: Indices) -> tuple[Words, int]:
    """
    `sites` has each function's number by kind. Returns rows of plain numbers, with the sites
    numbered in that order, and how many words they took.
    """
    sites = sites[sites.any(axis=1)]
    sizes = words.view("<u4")[::2]
    bounds = [0]
    for _ in range(len(sites)):
        if bounds[-1] >= len(sizes):
            raise MalformedError("it is cut short in its value profiles")
        bounds.append(bounds[-1] + max(sizes.item(bounds[-1]) // 8, 1))
    if bounds[-1] > len(words):
        raise MalformedError("it is cut short in its value profiles")

    at, ends = np.array(bounds[:-1], np.int64) + 1, np.array(bounds[1:], np.int64)
    first_sites = starts_of(sites.ravel()).reshape(sites.shape)
    parts = [values.no_rows()]
    for kind, own in enumerate(sites.T):
        pairs_at = at + _head_sizes(own) // 8
        if (pairs_at > ends).any() or (words[at[own > 0]] != (kind | own[own > 0] << 32)).any():
            raise MalformedError("its value profiles do not match its functions")
        per_site = words.view(np.uint8)[spread(8 * at + 8, own)].astype(np.int64)
        pairs = sums_of(per_site, own)
        at = pairs_at + 2 * pairs
        if (at > ends).any():
            raise MalformedError("its value profiles do not match its functions")
        found = spread(pairs_at, pairs, 2)
        numbers = np.repeat(spread(first_sites[:, kind], own), per_site)
        parts.append(values.make_rows(numbers, values.NUMBER, words[found], words[found + 1]))
    return np.concatenate(parts), bounds[-1]
