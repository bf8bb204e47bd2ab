"""
The .gcda file: a header and a summary, then for each function a record of its own and one for each
kind of counter. A record is a tag, a length and a body, in 32-bit words. Counters that are all zero
have a negative length and no body. A site is its total, a length, and pairs of value and count.

clang writes only arcs, spells out those that are zero, and puts its summary last.
"""

import struct
from collections.abc import Iterator

import numpy as np

from shmprof.elf.gcc_binary import BY_CLANG, CLANG_AS_4, CLANG_AS_11, Dialect
from shmprof.languages.gcov.kinds import ARCS, FUNCTION_TAG, SEGMENTS, SITE_KINDS
from shmprof.languages.gcov.objects import IDENT, Object
from shmprof.profile import values
from shmprof.profile.arrays import Indices, Words, spread, starts_of, sums_of
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.manifest import MAX_WORDS

MAGIC = b"adcg"
VALUES_PER_SITE = 32

_SUMMARY_TAG, _PROGRAM_SUMMARY_TAG = 0xA1000000, 0xA3000000
_COUNTER_TAGS = [0x01A10000 + (kind << 17) for kind in range(len(SEGMENTS))]
_RECORD = struct.Struct("<Ii")


def evicted_sites(one: Object) -> int:
    tables = (one.counters[kind] for kind in SITE_KINDS if kind in one.counters)
    kept = (values.keep_top(table, VALUES_PER_SITE) for table in tables)
    return sum(int(np.count_nonzero(table[:, values.SCOPE] == values.ERROR)) for table in kept)


def encode_gcda(one: Object) -> bytes:
    dialect, present = Dialect.of(one.version), one.present
    head = [int.from_bytes(MAGIC, "little"), one.version & ~BY_CLANG, one.stamp]
    head += [one.checksum] * dialect.has_checksum
    runs, tail = max(one.runs, 1) % 2**32, [0]
    if dialect.is_clangs:
        is_old = dialect.major == 4
        tail = [_PROGRAM_SUMMARY_TAG, 3, 0, 0, runs] if is_old else [_SUMMARY_TAG, 2, runs, 0]
        tail += [0, 0]
    else:
        head += [_SUMMARY_TAG, 8 // dialect.unit, runs, one.sum_max % 2**32]

    bodies = [
        (lengths, one.counters[kind])
        if dialect.is_clangs and kind == ARCS
        else _bodies(kind, lengths, one.counters[kind])
        for kind, lengths in one.lengths.items()
    ]
    sizes = np.zeros((len(one.functions), 1 + len(bodies)), np.int64)
    sizes[:, 0] = 2
    sizes[present, 0] = 5
    for column, (lengths, _) in enumerate(bodies, 1):
        sizes[present, column] = 2 + 2 * np.maximum(lengths[present], 0)
    starts = len(head) + starts_of(sizes.ravel()).reshape(sizes.shape)

    out = np.zeros(len(head) + sizes.sum() + len(tail), np.uint32)
    out[: len(head)], out[-len(tail) :] = head, tail
    out[starts[:, 0]] = FUNCTION_TAG
    out[starts[present, 0] + 1] = 12 // dialect.unit
    out[spread(starts[present, 0] + 2, sizes[present, 0] - 2)] = one.functions[
        present, IDENT:
    ].ravel()
    for column, (kind, (lengths, words)) in enumerate(zip(one.lengths, bodies, strict=True), 1):
        at = starts[present, column]
        out[at] = _COUNTER_TAGS[kind]
        out[at + 1] = lengths[present] * (8 // dialect.unit)
        out[spread(at + 2, sizes[present, column] - 2)] = words.view(np.uint32)
    return out.tobytes()


def _bodies(kind: int, lengths: Indices, counters: Words) -> tuple[Indices, Words]:
    """Each function's length in counters, and all their bodies."""
    if kind in SITE_KINDS:
        sizes, words = _encode_sites(int(lengths.sum()), counters)
        return sums_of(sizes, lengths), words
    has_run = sums_of((counters != 0).astype(np.int64), lengths) > 0
    return np.where(has_run, lengths, -lengths), counters[np.repeat(has_run, lengths)]


def _encode_sites(sites: int, table: Words) -> tuple[Indices, Words]:
    table = values.keep_top(table, VALUES_PER_SITE)
    listed = values.by_count(table[values.is_listed(table)])
    numbers = np.bincount(listed[:, values.SITE].astype(np.int64), minlength=sites)
    starts = starts_of(2 + 2 * numbers)
    words = np.zeros(2 * sites + 2 * len(listed), np.uint64)
    is_error = table[:, values.SCOPE] == values.ERROR
    np.add.at(words, starts[table[~is_error, values.SITE]], table[~is_error, values.COUNT])
    evicted = starts[table[is_error, values.SITE]]
    words[evicted] = -words[evicted]
    words[starts + 1] = numbers
    words[spread(starts + 2, 2 * numbers)] = listed[:, [values.VALUE, values.COUNT]].ravel()
    return 2 + 2 * numbers, words


def decode_gcda(data: bytes, path: str) -> Object:
    try:
        return _decode(data, path)
    except struct.error:
        raise MalformedError("it is cut short, or a record has the wrong length") from None


def _records(data: bytes, at: int, unit: int) -> Iterator[tuple[int, int, bytes]]:
    """Each has a tag, a length in bytes, and a body. One or two zero words end the file."""
    while data[at : at + 9] not in (bytes(4), bytes(8)):
        tag, length = _RECORD.unpack_from(data, at)
        start, at = at + _RECORD.size, at + _RECORD.size + max(length * unit, 0)
        yield tag, length * unit, data[start:at]


def _decode(data: bytes, path: str) -> Object:
    version, stamp, checksum = struct.unpack_from("<4x3I", data)
    # Only the place of the summary tells clang's file from that of GCC 11.1.
    is_last = data[-24:-16] == struct.pack("<II", _SUMMARY_TAG, 2) and data[-12:] == bytes(12)
    if version == CLANG_AS_4 or (version == CLANG_AS_11 and is_last):
        version |= BY_CLANG
    dialect = Dialect.of(version)
    functions: list[tuple[int, ...]] = []
    found: dict[int, dict[int, bytes]] = {}
    runs = sum_max = size = 0
    for tag, length, body in _records(data, 16 if dialect.has_checksum else 12, dialect.unit):
        if tag == FUNCTION_TAG:
            functions.append((1, *struct.unpack("<3I", body)) if length else (0, 0, 0, 0))
        elif tag == _SUMMARY_TAG:
            runs, sum_max = struct.unpack("<2I", body)
        elif tag == _PROGRAM_SUMMARY_TAG and dialect.is_clangs:
            (runs,) = struct.unpack("<8xI", body)
        elif tag in _COUNTER_TAGS and functions and functions[-1][0] and not length % 8:
            if (size := size + abs(length)) > 8 * MAX_WORDS:
                raise MalformedError(f"it has more than {MAX_WORDS} counters")
            bodies = found.setdefault(_COUNTER_TAGS.index(tag), {})
            bodies[len(functions) - 1] = body if length >= 0 else bytes(-length)
        else:
            raise MalformedError(f"it is damaged: a record with the tag {tag:#x} is out of place")
    lengths, counters = {}, {}
    for kind, bodies in sorted(found.items()):
        sizes, counters[kind] = _decode_kind(kind, list(bodies.values()))
        lengths[kind] = np.zeros(len(functions), np.int64)
        lengths[kind][list(bodies)] = sizes
    rows = np.array(functions, np.uint32).reshape(-1, 4)
    checksum *= dialect.has_checksum
    return Object(path, version, stamp, checksum, rows, lengths, counters, runs, sum_max)


def _decode_kind(kind: int, bodies: list[bytes]) -> tuple[list[int], Words]:
    if kind not in SITE_KINDS:
        joined = b"".join(bodies)
        return [len(body) // 8 for body in bodies], np.frombuffer(
            joined, np.uint64, len(joined) // 8
        )
    sizes, rows, site = [], [], 0
    for body in bodies:
        first, at = site, 0
        while at < len(body):
            total, number = struct.unpack_from("<qI", body, at)
            pairs = struct.unpack_from(f"<{2 * number}Q", body, at + 16)
            rows += [(site, values.NUMBER, *pairs[n : n + 2]) for n in range(0, len(pairs), 2)]
            if (unlisted := abs(total) - sum(pairs[1::2])) > 0:
                rows.append((site, values.UNLISTED, 0, unlisted))
            if total < 0:
                rows.append((site, values.ERROR, 0, max(unlisted, 1)))
            site, at = site + 1, at + 16 + 16 * number
        sizes.append(site - first)
    return sizes, values.make_table(np.array(rows, np.uint64).reshape(-1, 4))
