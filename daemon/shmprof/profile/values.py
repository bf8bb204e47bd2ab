"""
A value table records how often each site saw each value.

Each row holds a site, a scope, a value and a count. A count is never too high. A site's UNLISTED
row holds the counts that were evicted, and its ERROR row holds the most by which any one value,
listed or not, can be too low. Both add up when tables are added.
"""

import numpy as np
from numpy.typing import NDArray

from shmprof.profile import kernels
from shmprof.profile.arrays import Indices, Words, run_starts, spread
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.region import MAX_VALUES_PER_SITE

SITE, SCOPE, VALUE, COUNT = range(4)

# The scope says what the value is: a plain number, an offset in the site's own module, or a key
# that only tells unknown targets apart. A scope with the top bit set names a build, and the value
# is then an offset in that build.
NUMBER, OWN, UNKNOWN, UNLISTED, ERROR = range(5)


def scope_of(build: str) -> int:
    return int(build[:16], 16) | 1 << 63


def make_rows(
    sites: Indices | Words, scopes: Words | int, values: Words | int, counts: Words
) -> Words:
    rows = np.empty((len(sites), 4), np.uint64)
    for column, cells in enumerate((sites, scopes, values, counts)):
        rows[:, column] = cells
    return rows


def no_rows() -> Words:
    return np.zeros((0, 4), np.uint64)


def check_table(words: Words, sites: int) -> Words:
    """Validate untrusted words, and return them as a table. This reuses the array."""
    if len(words) % 4 or (words[::4] >= sites).any() or (words[4::4] < words[:-4:4]).any():
        raise MalformedError("a value table does not match its manifest")
    words.resize((len(words) // 4, 4), refcheck=False)
    return kernels.tidy_rows(words)


def is_listed(rows: Words) -> NDArray[np.bool_]:
    listed: NDArray[np.bool_] = (rows[:, SCOPE] != UNLISTED) & (rows[:, SCOPE] != ERROR)
    return listed


def make_table(*parts: Words) -> Words:
    """Add up rows that come in any order. Memory stays bounded: a site keeps its top values."""
    return keep_top(_add_up(*parts), MAX_VALUES_PER_SITE)


def tidy_table(rows: Words) -> Words:
    """Like `make_table`, for rows that are in the order of their sites. This reuses the array."""
    return keep_top(kernels.tidy_rows(rows), MAX_VALUES_PER_SITE)


def _add_up(*parts: Words) -> Words:
    rows = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return kernels.tidy_rows(rows.take(np.argsort(rows[:, SITE], kind="stable"), axis=0))


def by_count(rows: Words) -> Words:
    """Sort the rows by site, and within a site by descending count."""
    return rows.take(np.lexsort((~rows[:, COUNT], rows[:, SITE])), axis=0)


def ranks_of(rows: Words) -> Indices:
    """Each row's place among those of its site."""
    starts = run_starts(rows[:, SITE])
    return np.arange(len(rows)) - np.repeat(starts, np.diff(starts, append=len(rows)))


def keep_top(table: Words, most: int) -> Words:
    """Evict all but each site's most frequent values."""
    if not (table[most:, SITE] == table[: max(len(table) - most, 0), SITE]).any():
        return table
    listed = by_count(table[is_listed(table)])
    ranks = ranks_of(listed)
    dropped, largest = listed[ranks >= most], listed[ranks == most]
    unlisted = make_rows(dropped[:, SITE], UNLISTED, 0, dropped[:, COUNT])
    errors = make_rows(largest[:, SITE], ERROR, 0, largest[:, COUNT])
    return _add_up(listed[ranks < most], table[~is_listed(table)], unlisted, errors)


def add_tables(total: Words, more: Words) -> Words:
    table = kernels.add_tables(total, more)
    return table if len(table) == len(total) else keep_top(table, MAX_VALUES_PER_SITE)


def subtract_tables(later: Words, earlier: Words) -> Words:
    """A site that has run since `earlier` keeps its whole error, which bounds both readings."""
    negated = earlier.compress(earlier[:, SCOPE] != ERROR, axis=0)
    negated[:, COUNT] = -negated[:, COUNT]
    table = kernels.add_tables(later, negated)
    table = table.compress(table[:, COUNT].view(np.int64) > 0, axis=0)
    has_run = np.isin(table[:, SITE], table[table[:, SCOPE] != ERROR, SITE])
    return table.compress(has_run, axis=0)


def move_sites(table: Words, old_sites: Indices, new_sites: Indices) -> Words:
    """Renumber each old site's rows to its new site. Equal rows are not added up."""
    sites = table[:, SITE].astype(np.int64)
    starts = np.searchsorted(sites, old_sites)
    lengths = np.searchsorted(sites, old_sites, "right") - starts
    rows = table.take(spread(starts, lengths), axis=0)
    rows[:, SITE] = np.repeat(new_sites, lengths)
    return rows
