"""
Reading a function's value data, which is the same in raw and in indexed profiles.

It is its size and its number of kinds, and then for each kind that has sites: the kind and its
number of sites, a byte for each site with its number of values, and each value with its count.
"""

import numpy as np

from shmprof.profile import values
from shmprof.profile.arrays import Indices, Words, spread, starts_of, sums_of
from shmprof.protocol.errors import MalformedError


def _head_sizes(sites: Indices) -> Indices:
    return np.where(sites > 0, 1 + (sites + 7) // 8, 0) * 8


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
