"""
Writing an indexed .profdata file.

It is a header, a summary, a chained hash table from each name to its functions, and in later
versions some more sections. A compiler reads no version newer than its own, so a file gets the
oldest that holds its content.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from shmprof.languages.llvm import kernels, variants
from shmprof.languages.llvm.names import encode_names
from shmprof.languages.llvm.profile import Functions, Profile
from shmprof.languages.llvm.records import VTABLE
from shmprof.profile.arrays import Words, run_starts

_MAGIC = int.from_bytes(b"\xfflprofi\x81", "little")

# The shares of the total, in millionths, for which the summary gives the smallest count needed.
_CUTOFFS = [10_000, *range(100_000, 1_000_000, 100_000)]
_CUTOFFS += [950_000, 990_000, 999_000, 999_900, 999_990, 999_999]
_SUMMARY_WORDS = 8 + 3 * len(_CUTOFFS)
_CONTEXT_SENSITIVE_HASH = np.uint64(1 << 60)


def needs_short_hashes(profile: Profile) -> bool:
    """
    Whether a profile from LLVM 21 or later is front-end counters from clang 22 or later.

    clang 22 cuts function hashes to 60 bits, but when it uses a profile, it does so only if the
    index version is 13. With 7 it would discard every function whose hash was cut. No profile names
    its compiler, so this goes by the hashes. A small function's is a row of 6-bit codes from 1 to
    32, and is the same in every version. A larger one's is an MD5, whose top bits clang 21 keeps.
    """
    hashes = profile.functions["hash"]
    if profile.variant & variants.IR or (hashes >> np.uint64(60)).any():
        return False
    if profile.raw_version >= 11:
        return True
    rests = (hashes >> np.uint64(shift) for shift in range(0, 60, 6))
    return any((((rest - np.uint64(1)) & np.uint64(32) != 0) & (rest != 0)).any() for rest in rests)


def _index_version(profile: Profile, short_hashes: bool) -> int:
    """7 is clang 14's. Traces came with 10, bitmaps with 11, vtables and new bitmaps with 12."""
    if short_hashes:
        return 13
    has_vtables = profile.functions["sites"][:, VTABLE].any()
    if has_vtables or len(profile.bitmap) or profile.variant & variants.TEMPORAL:
        return profile.raw_version + 2  # 13 holds all that 14 does, but for a GPU's counters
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
    keys = profile.functions["name"]
    name_count = len(run_starts(keys))
    buckets = 1 << (name_count * 4 // 3).bit_length()
    version = _index_version(profile, short_hashes)
    sections = _later_sections(profile, version)
    groups = _summary_groups(profile)
    start = (5 + len(sections) + len(groups) * _SUMMARY_WORDS) * 8
    trailer_size = (2 + buckets) * 8 + sum(map(len, sections))
    with ThreadPoolExecutor(1) as beside:
        summaries = [beside.submit(_summarise, group, profile.counters) for group in groups]
        # Rotating the bucket's bits to the top keeps functions with the same name together.
        bits = np.uint64(buckets.bit_length() - 1)
        functions = profile.functions.take(
            np.argsort(keys << (np.uint64(64) - bits) | keys >> bits)
        )
        offsets = np.zeros(buckets, np.uint64)
        data = kernels.write_buckets(
            functions,
            (profile.names.text, *profile.names.locate(functions["name"])),
            profile.counters,
            profile.bitmap if version >= 11 else None,
            profile.values,
            offsets,
            (start, trailer_size),
        )
    words = data.view("<u8")
    at = len(data) - trailer_size
    header = [_MAGIC, version | profile.variant, 0, 0, at]
    words[at // 8 :][:2], words[at // 8 + 2 :][:buckets] = (buckets, name_count), offsets
    at += (2 + buckets) * 8
    for section in sections:
        header.append(at if section else 0)
        data[at : at + len(section)] = np.frombuffer(section, np.uint8)
        at += len(section)
    header += [word for summary in summaries for word in summary.result()]
    words[: start // 8] = np.array(header, np.uint64)
    return data.data


def _summary_groups(profile: Profile) -> list[Functions]:
    """
    llvm-profdata goes by a bit of the hash even where it is set by chance, and the summary decides
    what the optimiser takes for hot.
    """
    functions = profile.functions
    in_context = functions["hash"] & _CONTEXT_SENSITIVE_HASH != 0
    plain = functions.compress(~in_context) if in_context.any() else functions
    has_both = profile.variant & variants.CONTEXT_SENSITIVE
    return [plain, functions.compress(in_context)] if has_both else [plain]


def _summarise(functions: Functions, counters: Words) -> list[int]:
    values, times, (of_firsts, of_others) = kernels.tally_counters(functions, counters)
    values, times = values[::-1], times[::-1]
    sums, seen = np.cumsum(values * times), np.cumsum(times)
    total = int(sums[-1]) if len(sums) else 0
    largest = [of_firsts, max(of_firsts, of_others), of_others]
    fields = [len(functions), int(times.sum()), *largest, total]
    entries = []
    for cutoff in _CUTOFFS:
        wanted = total * cutoff // 1_000_000
        index = min(int(np.searchsorted(sums, np.uint64(wanted))), len(sums) - 1)
        entries += [cutoff, int(values[index]), int(seen[index])] if wanted else [cutoff, 0, 0]
    return [len(fields), len(_CUTOFFS), *fields, *entries]
