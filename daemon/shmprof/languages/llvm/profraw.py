"""
Reading a stock .profraw file into a snapshot.

The file has a profile for each module that wrote to it. Each becomes a series, with a manifest like
the one that the module would have sent. So all runs of one build merge, wherever it was loaded.
"""

import os
import random

import numpy as np
from numpy.typing import NDArray

from shmprof.languages.llvm import variants
from shmprof.languages.llvm.builds import FORMAT
from shmprof.languages.llvm.module import BITMAP, COUNTERS, NameIndex
from shmprof.languages.llvm.profile import site_kinds
from shmprof.languages.llvm.records import CALL, VALUE_KINDS, VTABLE, VTABLE_RECORD, split_version
from shmprof.languages.llvm.value_data import read_value_data
from shmprof.profile import values
from shmprof.profile.arrays import Words, starts_of
from shmprof.profile.series import EPOCH_LIMIT, Series, Totals
from shmprof.profile.snapshot import Snapshot
from shmprof.profile.traces import Traces
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import pack
from shmprof.protocol.manifest import TRACES, VALUES, Manifest, Rule
from shmprof.protocol.source import Source

MAGIC = b"\x81rforpl\xff"
NAME = "profraw"

# The header's words after the magic and the version, each with the raw version that brought it.
_HEADER = {"ids": 8, "records": 8, "before_counters": 8, "counters": 8, "after_counters": 8}
_HEADER |= {"bitmap": 9, "after_bitmap": 9, "uniform": 11, "after_uniform": 11, "uniform_delta": 11}
_HEADER |= {"names": 8, "counters_delta": 8, "bitmap_delta": 9}
_HEADER |= {"names_delta": 8, "vtables": 10, "vtable_names": 10, "last_kind": 8}


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, size: int, padding: int | None = None) -> bytes:
        """Unless it is given, the padding is what fills the last word."""
        start, self.at = self.at, self.at + size + (-size % 8 if padding is None else padding)
        if self.at > len(self.data):
            raise MalformedError(f"it is cut short at {len(self.data)} of {self.at} or more bytes")
        return self.data[start : start + size]

    def word(self) -> int:
        return int.from_bytes(self.take(8), "little")

    def words_left(self) -> Words:
        return np.frombuffer(self.data, np.uint64, (len(self.data) - self.at) // 8, self.at)

    def skip_zeros(self) -> None:
        while self.at < len(self.data) and not self.data[self.at]:
            self.at += 1


def read_profraw(data: bytes, status: os.stat_result) -> Snapshot:
    source = Source(status.st_uid, NAME, ())
    # The same file gets the same epoch, so that adding it twice is noticed.
    chance = random.Random(f"{status.st_dev} {status.st_ino} {status.st_mtime_ns}")
    cursor, totals, manifests = _Cursor(data), Totals(), {}
    while cursor.at < len(data):
        if cursor.take(len(MAGIC)) != MAGIC:
            raise MalformedError("something that is no profile follows its last one")
        manifest, segments = _read_module(cursor, chance.getrandbits(64))
        manifests[manifest.layout.build] = manifest
        epoch = chance.randrange(EPOCH_LIMIT)
        totals.absorb(
            Series(
                source,
                manifest.layout,
                segments,
                status.st_mtime,
                epoch,
                runs=1,
                until=status.st_mtime,
            )
        )
        cursor.skip_zeros()
    return Snapshot.of(totals.values(), manifests, [], status.st_mtime)


def _read_module(cursor: _Cursor, identity: int) -> tuple[Manifest, dict[str, Words]]:
    version_word = cursor.word()
    version, variant, record = split_version(version_word)
    head = {name: cursor.word() if since <= version else 0 for name, since in _HEADER.items()}
    if head["uniform"] or head["after_uniform"]:
        raise MalformedError(
            "it has a GPU's counters, which shmprof does not read",
            "Merge this file with llvm-profdata.",
        )
    in_bytes = bool(variant & variants.BYTES)
    ids = cursor.take(head["ids"])
    records = np.frombuffer(
        cursor.take(head["records"] * record.itemsize, head["before_counters"]), record
    ).copy()
    counters = cursor.take(head["counters"] * (1 if in_bytes else 8), head["after_counters"])
    bitmap = cursor.take(head["bitmap"], head["after_bitmap"])
    names = cursor.take(head["names"])
    vtables = np.frombuffer(
        cursor.take(head["vtables"] * VTABLE_RECORD.itemsize), VTABLE_RECORD
    ).copy()
    vtable_names = cursor.take(head["vtable_names"])

    words = _as_words(counters, b"\xff")
    traces = _take_trace(words, records, head, identity) if variant & variants.TEMPORAL else None
    segments = {COUNTERS: ~words if in_bytes else words}
    segments |= {BITMAP: _as_words(bitmap, b"\0")} if bitmap else {}
    rules = {COUNTERS: Rule.AND if in_bytes else Rule.SUM, BITMAP: Rule.OR}
    lengths = {name: (rules[name], len(segment)) for name, segment in segments.items()}
    segments |= {TRACES: traces.to_words()} if traces else {}
    if len(table := _take_values(cursor, records, vtables)):
        segments[VALUES] = table

    body = {"raw_version": version_word, "records": records.tobytes()}
    body |= {"names": names, "vtable_names": vtable_names, "vtables": vtables.tobytes()}
    body |= {"counters_delta": head["counters_delta"] if len(records) else 0}
    body |= {"bitmap_delta": head["bitmap_delta"] if len(records) and bitmap else 0}
    build_id = ids[8 : 8 + int.from_bytes(ids[:8], "little")]
    sites = int(records["sites"].sum())
    return Manifest.of(lengths, pack(body), format=FORMAT, build_id=build_id, sites=sites), segments


def _as_words(data: bytes, filler: bytes) -> Words:
    return np.frombuffer(data + filler * (-len(data) % 8), np.uint64).copy()


def _take_trace(
    words: Words, records: NDArray[np.void], head: dict[str, int], identity: int
) -> Traces | None:
    """Takes the ordinals out of `words`."""
    if not len(records):
        raise MalformedError(
            "it is both temporal and correlated, so nothing in it says which words are ordinals",
            "Attach the program, or merge this file with llvm-profdata.",
        )
    position = np.arange(len(records), dtype=np.uint64) * np.uint64(records.itemsize)
    offsets = records["counters"] + position - np.uint64(head["counters_delta"])
    in_bytes = head["counters"] > len(words)
    has_ordinal = (records["length"] > (8 if in_bytes else 1)) & (offsets < 8 * len(words))
    places = np.unique(offsets[has_ordinal] // np.uint64(8))
    ordinals = words[places]
    words[places] = ~np.uint64(0) if in_bytes else 0
    ran = (ordinals != 0) & (~ordinals != 0)
    return Traces.of(identity, places[ran], ordinals[ran]) if ran.any() else None


def _take_values(cursor: _Cursor, records: NDArray[np.void], vtables: NDArray[np.void]) -> Words:
    """Also replaces the addresses in both arrays with numbers that are the same in every run."""
    sites = np.zeros((len(records), VALUE_KINDS), np.int64)
    sites[:, : records["sites"].shape[1]] = records["sites"]
    rows, size = read_value_data(cursor.words_left(), sites)
    cursor.at += 8 * size
    totals = sites.sum(axis=1)
    records["first_site"] = (starts_of(totals) + 1) * (totals > 0)

    kinds = site_kinds(sites)[rows[:, values.SITE]]
    for kind, described, sizes in ((CALL, records, 1), (VTABLE, vtables, vtables["size"])):
        addresses = described["address"].copy()
        # Names that share an address get one number, so that the choice among them stays open.
        _, first, which = np.unique(addresses, return_index=True, return_inverse=True)
        described["address"] = (first[which] + 1 << 32) * (addresses != 0)
        chosen = rows[kinds == kind]
        found = NameIndex(addresses, described["address"], sizes).find(chosen[:, values.VALUE])
        chosen[:, values.SCOPE] = np.where(found, values.OWN, values.UNKNOWN)
        chosen[:, values.VALUE] = np.where(found, found, chosen[:, values.VALUE] & np.uint64(0xFFF))
        rows[kinds == kind] = chosen
    return values.make_table(rows)
