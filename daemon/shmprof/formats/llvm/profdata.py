"""
Writing an indexed .profdata file.

It is a header, a summary, and a chained hash table from each name to its functions. Index version
7 is the newest that clang 14 reads, and holds all that sums and value sites need. Version 13 is for
the one case that `needs_short_hashes` describes.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from shmprof.formats.llvm.arrays import Indices, run_starts, spread, starts_of, words_at_any_byte
from shmprof.formats.llvm.profile import VARIANT_IR, Profile
from shmprof.profile.rules import Words

_MAGIC = int.from_bytes(b"\xfflprofi\x81", "little")

# The shares of the total, in millionths, for which the summary gives the smallest count needed.
_CUTOFFS = [10_000, *range(100_000, 1_000_000, 100_000)]
_CUTOFFS += [950_000, 990_000, 999_000, 999_900, 999_990, 999_999]
_SUMMARY_WORDS = 8 + 3 * len(_CUTOFFS)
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
    rests = (hashes >> np.uint64(shift) for shift in range(0, 60, 6))
    return any((((rest - np.uint64(1)) & np.uint64(32) != 0) & (rest != 0)).any() for rest in rests)


def encode_profdata(profile: Profile, short_hashes: bool = False) -> memoryview:
    """The profile must have been through `merge_profiles`."""
    name_count = len(run_starts(profile.functions["name"]))
    buckets = 1 << (name_count * 4 // 3).bit_length()
    # Rotating the bucket's bits to the top keeps functions with the same name together.
    keys, bits = profile.functions["name"], np.uint64(buckets.bit_length() - 1)
    functions = profile.functions.take(np.argsort(keys << (np.uint64(64) - bits) | keys >> bits))
    counters = profile.counters[spread(functions["start"], functions["length"])]

    header = [_MAGIC, (13 if short_hashes else 7) | profile.variant, 0, 0]
    start = (9 if short_hashes else 5) * 8 + _SUMMARY_WORDS * 8
    trailer_size = (2 + buckets + 2 * short_hashes) * 8
    with ThreadPoolExecutor(1) as beside:
        summary = beside.submit(_summarise, functions, counters)
        data, offsets = _encode_chains(
            profile, functions, counters, buckets, short_hashes, start, trailer_size
        )
    words = data.view("<u8")
    table_at = len(data) - trailer_size
    words[table_at // 8 :][: 2 + buckets] = np.concatenate([[buckets, name_count], offsets])
    header.append(table_at)
    if short_hashes:
        # No memory profile, an empty list of build ids, no traces, an empty list of vtables.
        header += [0, len(data) - 16, 0, len(data) - 8]
    words[: start // 8] = np.array(header + summary.result(), np.uint64)
    return data.data


def _summarise(functions: NDArray[np.void], counters: Words) -> list[int]:
    # llvm-profdata leaves out these hashes even where the bit is set by chance, and the summary
    # decides what the optimiser takes for hot.
    included = functions["hash"] & _CONTEXT_SENSITIVE_HASH == 0
    counts = counters.compress(np.repeat(included, functions["length"]))
    firsts = starts_of(functions["length"][included])
    values, times = (array[::-1] for array in np.unique(counts, return_counts=True))
    sums = np.cumsum(values * times.astype(np.uint64))
    seen = np.cumsum(times)
    total = int(sums[-1]) if len(sums) else 0

    largest = [int(counts[firsts].max(initial=0)), int(counts.max(initial=0))]
    counts[firsts] = 0
    fields = [len(firsts), len(counts), *largest, int(counts.max(initial=0)), total]
    entries = []
    for cutoff in _CUTOFFS:
        wanted = total * cutoff // 1_000_000
        index = min(int(np.searchsorted(sums, np.uint64(wanted))), len(sums) - 1)
        entries += [cutoff, int(values[index]), int(seen[index])] if wanted else [cutoff, 0, 0]
    return [len(fields), len(_CUTOFFS), *fields, *entries]


def _encode_chains(
    profile: Profile,
    functions: NDArray[np.void],
    counters: Words,
    buckets: int,
    with_bitmaps: bool,
    start: int,
    trailer_size: int,
) -> tuple[NDArray[np.uint8], Indices]:
    """
    A bucket is its number of names in two bytes, then for each name: its key, its size, the size of
    its functions, its text, and its functions. A function is its hash, its counters after their
    number, in later versions the size of an MC/DC bitmap, and its value data.

    Returns the whole file with only the buckets filled in, and where each one starts, or 0.
    """
    lengths, sites = functions["length"], functions["sites"]
    kind_sizes = np.where(sites > 0, 1 + (sites + 7) // 8, 0) * 8
    sizes = (3 + lengths + with_bitmaps) * 8 + kind_sizes.sum(axis=1)

    first_of_name = run_starts(functions["name"])
    keys = functions["name"][first_of_name]
    text_starts, text_sizes = profile.names.locate(keys)
    bucket_of = keys % np.uint64(buckets)
    first_of_bucket = run_starts(bucket_of)

    before = np.zeros(len(functions), np.int64)  # the bytes between a function and the last one
    before[first_of_name] = 24 + text_sizes
    before[first_of_name[first_of_bucket]] += 2
    ends = start + np.cumsum(before + sizes)
    at = ends - sizes
    text_at = at[first_of_name] - text_sizes
    data = np.zeros(-(-int(ends.max(initial=start)) // 8) * 8 + trailer_size, np.uint8)
    words = words_at_any_byte(data.data)

    # Where a word reaches past its field, the field after it is written later.
    text_words = (text_sizes + 7) // 8
    text = words_at_any_byte(profile.names.text)[spread(text_starts, text_words, 8)]
    words[spread(text_at, text_words, 8)] = text
    words[text_at[first_of_bucket] - 26] = np.diff(first_of_bucket, append=len(keys))
    words[text_at - 24] = keys
    words[text_at - 16] = text_sizes
    words[text_at - 8] = np.add.reduceat(sizes, first_of_name)
    words[at] = functions["hash"]
    words[at + 8] = lengths
    words[spread(at + 16, lengths, 8)] = counters
    _write_value_data(words, at + (2 + lengths + with_bitmaps) * 8, sites, kind_sizes)

    offsets = np.zeros(buckets, np.int64)
    offsets[bucket_of[first_of_bucket]] = text_at[first_of_bucket] - 26
    return data, offsets


def _write_value_data(words: Words, at: Indices, sites: Indices, kind_sizes: Indices) -> None:
    """A site with no values still has to be there, or the compiler takes the profile for stale."""
    words[at] = 8 + kind_sizes.sum(axis=1) | (sites > 0).sum(axis=1) << 32
    at = at + 8
    for kind, kind_sites in enumerate(sites.T):
        present = kind_sites > 0
        words[at[present]] = kind | kind_sites[present] << 32
        at += kind_sizes[:, kind]
