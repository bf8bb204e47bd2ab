"""
Writing an indexed .profdata file.

It is a header, a summary, and a chained hash table from each name to its functions. Index version
7 is the newest that clang 14 reads, and holds all that sums and value sites need. Version 13 is for
the one case that `needs_short_hashes` describes.
"""

import numpy as np
from numpy.typing import NDArray

from shmprof.formats.llvm.profile import VARIANT_IR, Indices, Profile, spread
from shmprof.profile.rules import Words

_MAGIC = int.from_bytes(b"\xfflprofi\x81", "little")

# The shares of the total, in millionths, for which the summary gives the smallest count needed.
_CUTOFFS = [10_000, *range(100_000, 1_000_000, 100_000)]
_CUTOFFS += [950_000, 990_000, 999_000, 999_900, 999_990, 999_999]
_CONTEXT_SENSITIVE_HASH = np.uint64(1 << 60)


def needs_short_hashes(profile: Profile) -> bool:
    """
    Whether a profile from LLVM 21 or later is front-end counters from clang 22.

    That version cuts function hashes to 60 bits, but when it uses a profile, it does so only if the
    index version is 13. With 7 it would discard every function whose hash was cut. No profile names
    its compiler, so this goes by the hashes. A small function's is a row of 6-bit codes from 1 to
    32, and is the same in every version. A larger one's is an MD5, whose top bits clang 21 keeps.
    """
    hashes = profile.functions["hash"]
    if profile.variant & VARIANT_IR or (hashes >> np.uint64(60)).any():
        return False
    rest = hashes[:, None] >> np.arange(0, 60, 6, dtype=np.uint64)
    codes = rest & np.uint64(63)
    return bool(((codes > 32) | ((codes == 0) & (rest != 0))).any())


def encode_profdata(profile: Profile, short_hashes: bool = False) -> bytes:
    """The profile must have been through `merge_profiles`."""
    summary = _words(*_summarise(profile))
    name_count = len(np.unique(profile.functions["name"]))
    buckets = 1 << (name_count * 4 // 3).bit_length()
    # Stable, so that functions with the same name stay together.
    order = np.argsort(profile.functions["name"] % np.uint64(buckets), kind="stable")
    functions = profile.functions[order]
    data = _encode_functions(profile, functions, with_bitmaps=short_hashes)
    start = (9 if short_hashes else 5) * 8 + len(summary)
    chains, offsets = _encode_chains(profile, functions, data, buckets, start)
    padding = bytes(-len(chains) % 8)
    table = [_words(buckets, name_count), offsets.tobytes()]

    table_at = start + len(chains) + len(padding)
    header = _words(_MAGIC, (13 if short_hashes else 7) | profile.variant, 0, 0, table_at)
    if short_hashes:
        # No memory profile, an empty list of build ids, no traces, an empty list of vtables.
        end = table_at + sum(map(len, table))
        header += _words(0, end, 0, end + 8)
        table.append(_words(0, 0))
    return b"".join([header, summary, chains, padding, *table])


def _words(*values: int) -> bytes:
    return np.array(values, "<u8").tobytes()


def _summarise(profile: Profile) -> list[int]:
    # llvm-profdata leaves out these hashes even where the bit is set by chance, and the summary
    # decides what the optimiser takes for hot.
    functions = profile.functions[profile.functions["hash"] & _CONTEXT_SENSITIVE_HASH == 0]
    first = profile.counters[functions["start"]]
    inner = profile.counters[spread(functions["start"] + 1, functions["length"] - 1)]
    counts = np.concatenate([first, inner])
    values, times = (array[::-1] for array in np.unique(counts[counts != 0], return_counts=True))
    sums = np.cumsum(values * times.astype(np.uint64))
    seen = np.cumsum(times)
    total = int(sums[-1]) if len(sums) else 0

    largest = [int(array.max(initial=0)) for array in (first, counts, inner)]
    fields = [len(functions), len(counts), *largest, total]
    entries = []
    for cutoff in _CUTOFFS:
        wanted = total * cutoff // 1_000_000
        index = min(int(np.searchsorted(sums, np.uint64(wanted))), len(sums) - 1)
        entries += [cutoff, int(values[index]), int(seen[index])] if wanted else [cutoff, 0, 0]
    return [len(fields), len(_CUTOFFS), *fields, *entries]


def _encode_functions(
    profile: Profile, functions: NDArray[np.void], with_bitmaps: bool
) -> tuple[Words, Indices]:
    """
    Return all functions' words, and how many each has: its hash, its counters after their number,
    in later versions the size of an MC/DC bitmap, and its value data. A site with no values still
    has to be there, or the compiler takes the profile for stale.
    """
    lengths, sites = functions["length"], functions["sites"]
    kind_sizes = np.where(sites > 0, 1 + (sites + 7) // 8, 0)
    value_sizes = 1 + kind_sizes.sum(axis=1)
    sizes = 2 + lengths + with_bitmaps + value_sizes
    starts = np.cumsum(sizes) - sizes

    words = np.zeros(int(sizes.sum()), np.uint64)
    words[starts] = functions["hash"]
    words[starts + 1] = lengths
    words[spread(starts + 2, lengths)] = profile.counters[spread(functions["start"], lengths)]
    at = starts + 2 + lengths + with_bitmaps
    words[at] = value_sizes * 8 | (sites > 0).sum(axis=1) << 32
    at += 1
    for kind, kind_sites in enumerate(sites.T):
        present = kind_sites > 0
        words[at[present]] = kind | kind_sites[present] << 32
        at += kind_sizes[:, kind]
    return words, sizes


def _encode_chains(
    profile: Profile,
    functions: NDArray[np.void],
    data: tuple[Words, Indices],
    buckets: int,
    start: int,
) -> tuple[bytes, Words]:
    """A bucket is its number of names, then for each: hash, two sizes, the name, its functions."""
    offsets = np.zeros(buckets, np.uint64)
    if not len(functions):
        return b"", offsets
    words, sizes = data
    first_of_name = _run_starts(functions["name"])
    keys = functions["name"][first_of_name]
    names = [profile.names[key] for key in keys.tolist()]
    name_sizes = np.array([len(name) for name in names], np.int64)
    data_sizes = np.add.reduceat(sizes, first_of_name) * 8

    bucket_of = keys % np.uint64(buckets)
    first_of_bucket = _run_starts(bucket_of)
    heads = np.zeros(len(keys), [("names", "<u2"), ("key", "<u8"), ("sizes", "<u8", 2)])
    heads["names"][first_of_bucket] = np.diff(first_of_bucket, append=len(keys))
    heads["key"] = keys
    heads["sizes"] = np.stack([name_sizes, data_sizes], axis=1)
    head_sizes = np.where(heads["names"] > 0, heads.itemsize, heads.itemsize - 2)

    item_sizes = head_sizes + name_sizes + data_sizes
    offsets[bucket_of[first_of_bucket]] = (start + np.cumsum(item_sizes) - item_sizes)[
        first_of_bucket
    ]
    head_ends = np.arange(1, len(keys) + 1) * heads.itemsize
    parts = [b""] * (3 * len(keys))
    parts[0::3] = _slices(heads.tobytes(), head_ends, head_sizes)
    parts[1::3] = names
    parts[2::3] = _slices(words.tobytes(), np.cumsum(data_sizes), data_sizes)
    return b"".join(parts), offsets


def _run_starts(values: Words) -> Indices:
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))


def _slices(data: bytes, ends: Indices, sizes: Indices) -> list[bytes]:
    return [data[a:b] for a, b in zip((ends - sizes).tolist(), ends.tolist(), strict=True)]
