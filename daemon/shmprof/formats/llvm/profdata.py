"""
Writing an indexed .profdata file.

It is a header, a summary, a chained hash table from each name to its functions, and in later
versions some more sections. A compiler reads no version newer than its own, so a file gets the
oldest that holds its content.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from shmprof.formats.llvm import variants
from shmprof.formats.llvm.names import encode_names
from shmprof.formats.llvm.profile import Functions, Profile, bitmap_of
from shmprof.formats.llvm.records import VTABLE
from shmprof.formats.llvm.value_data import ValueData
from shmprof.profile import kernels
from shmprof.profile.arrays import Indices, Words, run_starts, spread, starts_of, words_at_any_byte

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
    if profile.variant & variants.IR or (hashes >> np.uint64(60)).any():
        return False
    rests = (hashes >> np.uint64(shift) for shift in range(0, 60, 6))
    return any((((rest - np.uint64(1)) & np.uint64(32) != 0) & (rest != 0)).any() for rest in rests)


def _index_version(profile: Profile, short_hashes: bool) -> int:
    """7 is clang 14's. Traces came with 10, bitmaps with 11, vtables and new bitmaps with 12."""
    if short_hashes:
        return 13
    has_vtables = profile.functions["sites"][:, VTABLE].any()
    if has_vtables or len(profile.bitmap) or profile.variant & variants.TEMPORAL:
        return profile.raw_version + 2
    return 7


def _later_sections(profile: Profile, version: int) -> list[bytes]:
    """Those that the header points to after the hash table. An empty one is absent."""
    traces = [np.array([len(profile.traces.steps), profile.traces.seen], np.uint64)]
    for steps in profile.traces.steps.values():
        traces += [np.array([1, len(steps)], np.uint64), steps]  # each has the weight 1
    names = encode_names(sorted(profile.vtable_names))
    by_version = {
        8: b"",  # memory profiles
        9: bytes(8),  # no build ids
        10: np.concatenate(traces).tobytes() if profile.variant & variants.TEMPORAL else b"",
        12: len(names).to_bytes(8, "little") + names + bytes(-len(names) % 8),
    }
    return [section for since, section in by_version.items() if since <= version]


def encode_profdata(profile: Profile, short_hashes: bool = False) -> memoryview:
    """The profile must have been through `merge_profiles`."""
    name_count = len(run_starts(profile.functions["name"]))
    buckets = 1 << (name_count * 4 // 3).bit_length()
    # Rotating the bucket's bits to the top keeps functions with the same name together.
    keys, bits = profile.functions["name"], np.uint64(buckets.bit_length() - 1)
    functions = profile.functions.take(np.argsort(keys << (np.uint64(64) - bits) | keys >> bits))
    counters = profile.counters_in_order(functions)

    version = _index_version(profile, short_hashes)
    sections = _later_sections(profile, version)
    # llvm-profdata goes by this bit even where it is set by chance, and the summary decides what
    # the optimiser takes for hot.
    in_context = functions["hash"] & _CONTEXT_SENSITIVE_HASH != 0
    groups = [~in_context, in_context][: 2 if profile.variant & variants.CONTEXT_SENSITIVE else 1]
    start = (5 + len(sections) + len(groups) * _SUMMARY_WORDS) * 8
    trailer_size = (2 + buckets) * 8 + sum(map(len, sections))
    with ThreadPoolExecutor(1) as beside:
        summaries = [beside.submit(_summarise, functions, counters, group) for group in groups]
        data, offsets = _encode_chains(
            profile, functions, counters, buckets, version >= 11, start, trailer_size
        )
    words = data.view("<u8")
    at = len(data) - trailer_size
    header = [_MAGIC, version | profile.variant, 0, 0, at]
    words[at // 8 :][: 2 + buckets] = np.concatenate([[buckets, name_count], offsets])
    at += (2 + buckets) * 8
    for section in sections:
        header.append(at if section else 0)
        data[at : at + len(section)] = np.frombuffer(section, np.uint8)
        at += len(section)
    header += [word for summary in summaries for word in summary.result()]
    words[: start // 8] = np.array(header, np.uint64)
    return data.data


def _summarise(functions: Functions, counters: Words, included: NDArray[np.bool_]) -> list[int]:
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
    functions: Functions,
    counters: Words,
    buckets: int,
    with_bitmaps: bool,
    start: int,
    trailer_size: int,
) -> tuple[NDArray[np.uint8], Indices]:
    """
    A bucket is its number of names in two bytes, then for each name: its key, its size, the size of
    its functions, its text, and its functions. A function is its hash, its counters after their
    number, in later versions the bytes of its MC/DC bitmap likewise, and its value data.

    Returns the whole file with only the buckets filled in, and where each one starts, or 0.
    """
    lengths, bitmap_lengths = functions["length"], functions["bitmap_length"].astype(np.int64)
    value_data = ValueData(profile, functions)
    sizes = (2 + lengths + with_bitmaps + bitmap_lengths) * 8 + value_data.sizes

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
    words[text_at[first_of_bucket] - 26] = np.diff(first_of_bucket, append=len(keys))
    words[text_at - 24] = keys
    words[text_at - 16] = text_sizes
    words[text_at - 8] = np.add.reduceat(sizes, first_of_name)
    text = np.frombuffer(profile.names.text, np.uint8)
    kernels.copy_ranges(data, text_at, text, text_starts, text_sizes)
    words[at] = functions["hash"]
    words[at + 8] = lengths
    kernels.copy_ranges(data, at + 16, counters, 8 * starts_of(lengths), 8 * lengths)
    if len(profile.bitmap):
        at += (2 + lengths) * 8
        words[at] = bitmap_lengths
        words[spread(at + 8, bitmap_lengths, 8)] = profile.bitmap[bitmap_of(functions)]
    value_data.write(data, words, ends - value_data.sizes)

    offsets = np.zeros(buckets, np.int64)
    offsets[bucket_of[first_of_bucket]] = text_at[first_of_bucket] - 26
    return data, offsets
