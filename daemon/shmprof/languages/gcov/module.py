"""
Converts between a series and its objects.

A module of the format "gcov" has the segments `arcs`, `histograms` and `averages`, which merge by
`sum`; `alignments` and `conditions`, by `or`; and `order`, by `first`. A value is a plain number,
which for a call is GCC's ident of the callee. The body of its manifest is a msgpack map of four
tables, in 32-bit words but for the paths, and optionally `map`, the build's map.

    objects     for each object: its version, stamp and checksum, a bit for each kind of counter,
                and its number of functions
    paths       for each object: its .gcda file, ended by a zero byte
    functions   for each function: 1, its ident and its two checksums, or zeros if the linker kept
                another copy
    arrays      for each kind of each function that is there: its length, and its first word in the
                kind's segment, or the same in sites

clang's gcov counters make such a module with `arcs` alone. The version of its objects is `408*` or
`B11*` with the top bit set, here and in a map. A release that does not know that bit refuses them.
"""

import os
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from shmprof.elf.gcc_binary import Dialect
from shmprof.languages.gcov.kinds import ARCS, RULES, SEGMENTS, SITE_KINDS
from shmprof.languages.gcov.objects import PRESENT, Object
from shmprof.profile import values
from shmprof.profile.arrays import Indices, Words, spread, starts_of
from shmprof.profile.series import Series
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.manifest import VALUES, Manifest

FORMAT = "gcov"
SUFFIX = ".gcda"


def _table(body: Fields, name: str, width: int) -> NDArray[np.uint32]:
    data = body.get(name, bytes)
    if len(data) % (4 * width):
        raise MalformedError(f"its table of {name} ends inside a row")
    return np.frombuffer(data, np.uint32).reshape(-1, width)


def objects_of(manifest: Manifest, series: Series) -> Iterator[Object]:
    body = Fields.unpack(manifest.body())
    heads, functions = _table(body, "objects", 5).tolist(), _table(body, "functions", 4)
    arrays = _table(body, "arrays", 2).astype(np.int64)
    paths = os.fsdecode(body.get("paths", bytes)).split("\0")[:-1]
    if len(paths) != len(heads) or not all(path.endswith(SUFFIX) for path in paths):
        raise MalformedError(f"its objects do not each have the path of a {SUFFIX} file")
    if arrays[:, 0].sum() > series.layout.words + series.layout.sites:
        raise MalformedError("its functions have more counters than it has")
    # In a window, the largest arcs of its two ends need not be the same arc.
    sum_max = max(
        series.peak_sum.get(SEGMENTS[ARCS], 0),
        int(series.segments.get(SEGMENTS[ARCS], values.no_rows()).max(initial=0)),
    )
    table = series.segments.get(VALUES, values.no_rows())
    for path, (version, stamp, checksum, mask, count) in zip(paths, heads, strict=True):
        Dialect.of(version)
        kinds = [kind for kind in range(len(SEGMENTS)) if mask >> kind & 1]
        own, functions = functions[:count], functions[count:]
        present = np.flatnonzero(own[:, PRESENT])
        rows, arrays = np.split(arrays, [len(present) * len(kinds)])
        if len(own) != count or len(rows) != len(present) * len(kinds) or mask >> len(SEGMENTS):
            raise MalformedError("its tables do not match each other")
        lengths, counters = {}, {}
        for column, kind in enumerate(kinds):
            sizes, firsts = rows[column :: len(kinds)].T
            lengths[kind] = np.zeros(count, np.int64)
            lengths[kind][present] = sizes
            counters[kind] = _gather(series, table, kind, spread(firsts, sizes))
        yield Object(path, version, stamp, checksum, own, lengths, counters, series.runs, sum_max)


def _gather(series: Series, table: Words, kind: int, places: Indices) -> Words:
    if not len(places):
        return values.no_rows() if kind in SITE_KINDS else np.zeros(0, np.uint64)
    if kind in SITE_KINDS:
        bounds = np.array([places.min(), places.max() + 1], np.uint64)
        start, end = np.searchsorted(table[:, values.SITE], bounds)
        return values.move_sites(table[start:end], places, np.arange(len(places)))
    if places.max() >= series.layout.lengths.get(SEGMENTS[kind], 0):
        raise MalformedError("a function's counters lie outside their segment")
    return series.segments[SEGMENTS[kind]][places]


def packed_map_of(manifest: Manifest) -> bytes:
    return Fields.unpack(manifest.body()).optional("map", bytes) or b""


def stamps_of(manifest: Manifest) -> list[int]:
    stamps: list[int] = _table(Fields.unpack(manifest.body()), "objects", 5)[:, 1].tolist()
    return stamps


def first_arcs(manifest: Manifest) -> list[int]:
    """Where each present function's first array starts, in a manifest that `objects_of` took."""
    body = Fields.unpack(manifest.body())
    heads, functions = _table(body, "objects", 5), _table(body, "functions", 4)
    kinds = np.repeat([mask.bit_count() for mask in heads[:, 3].tolist()], heads[:, 4])
    starts = starts_of(kinds[functions[: len(kinds), PRESENT] != 0].astype(np.int64))
    firsts: list[int] = np.append(_table(body, "arrays", 2)[:, 1], 0)[starts].tolist()
    return firsts


def module_of(one: Object) -> tuple[Manifest, dict[str, Words]]:
    """A module with this object alone."""
    parts: dict[str, list[Words]] = {}
    used = dict.fromkeys(SEGMENTS, 0)
    arrays = np.zeros((len(one.present), len(one.lengths), 2), np.uint32)
    for column, (kind, lengths) in enumerate(one.lengths.items()):
        segment, words = SEGMENTS[kind], one.counters[kind].copy()
        arrays[:, column, 0] = lengths[one.present]
        arrays[:, column, 1] = starts_of(lengths)[one.present] + used[segment]
        if kind in SITE_KINDS:
            words[:, values.SITE] += np.uint64(used[segment])
        if len(words):
            parts.setdefault(segment, []).append(words)
        used[segment] += int(lengths.sum())
    segments = {name: np.concatenate(pieces) for name, pieces in parts.items()}
    segments.setdefault(SEGMENTS[ARCS], np.zeros(1, np.uint64))  # a module has at least a word

    mask = sum(1 << kind for kind in one.lengths)
    head = [one.version, one.stamp, one.checksum, mask, len(one.functions)]
    body = {"objects": np.array(head, np.uint32).tobytes(), "paths": os.fsencode(one.path) + b"\0"}
    body |= {"functions": one.functions.tobytes(), "arrays": arrays.tobytes()}
    layout = {name: (RULES[name], len(words)) for name, words in segments.items() if name in RULES}
    manifest = Manifest.of(layout, pack(body), format=FORMAT, build_id=b"", sites=used[VALUES])
    return manifest, segments
