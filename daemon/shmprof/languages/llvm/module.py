"""
A decoded LLVM manifest, which turns a series' segments into a profile.

A module of the format "llvm" has the segment `counters`, and with MC/DC also `bitmap`. The body of
its manifest is a msgpack map:

    raw_version      with its variant bits
    records, names, vtables, vtable_names
                     those sections, with addresses as offsets in the module. A record's pointer to
                     its value sites is the first one's number, from 1. A build for correlation has
                     no records.
    counters_delta, bitmap_delta
                     the distance from the records to each segment
    since_llvm_21    1 if the profile runtime is that recent. It is absent for a stock file.
    map              the build's map, if the link has added one
"""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shmprof.languages.llvm import variants
from shmprof.languages.llvm.names import Names
from shmprof.languages.llvm.profile import FUNCTION, Functions, Profile, site_counts
from shmprof.languages.llvm.records import VTABLE_RECORD, Record, split_version
from shmprof.profile.arrays import Words, run_starts, starts_of
from shmprof.profile.traces import Traces
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import TRACES, Layout, Manifest, Rule

COUNTERS, BITMAP = "counters", "bitmap"


class Described(NamedTuple):
    """The pointers in `records` count bytes from the start of their sections."""

    records: NDArray[np.void]
    names: Names


# Finds the functions of a build that has no records of its own.
Correlate = Callable[[int, Record], Described]


class Module:
    def __init__(self, manifest: Manifest, correlate: Correlate) -> None:
        body = Fields.unpack(manifest.body())
        self.raw_version, variant, record = split_version(body.get("raw_version", int))
        self.variant = variant & ~variants.DEBUG_INFO
        # A stock file does not say.
        self.may_be_llvm_22 = self.raw_version >= 10 and body.optional("since_llvm_21", int) != 0
        self.names_section = body.get("names", bytes)
        self.packed_map = body.optional("map", bytes) or b""
        self._unit = 1 if variant & variants.BYTES else 8
        rules = {BITMAP: Rule.OR} | manifest.layout.rules
        if rules != {COUNTERS: Rule.AND if self._unit == 1 else Rule.SUM, BITMAP: Rule.OR}:
            raise MalformedError("a module's segments are not those of its kind of counter")

        self.is_correlated = not body.get("records", bytes)
        records, self.names = (
            correlate(variant, record) if self.is_correlated else _own_records(body, record)
        )
        self.functions = self._decode(records, manifest.layout)
        self.names.locate(self.functions["name"])  # fails now if one is missing
        unplaced = self.functions["first_site"] >= manifest.layout.sites
        self.lacks_values = bool(site_counts(self.functions)[unplaced].any())
        self._records = records
        self._vtables = _array_of(body.get("vtables", bytes), VTABLE_RECORD)
        self.vtable_names = Names.decode(body.get("vtable_names", bytes))

    def _decode(self, records: NDArray[np.void], layout: Layout) -> Functions:
        functions = np.zeros(len(records), FUNCTION)
        for name in ("name", "hash", "length"):
            functions[name] = records[name]
        functions["sites"][:, : records["sites"].shape[1]] = records["sites"]
        size = layout.lengths[COUNTERS] * 8
        lengths = functions["length"] * self._unit
        _check_ranges(records["counters"], lengths, size, "counters")
        if not lengths.all() or (records["counters"] % np.uint64(self._unit)).any():
            raise MalformedError("a function's counters lie outside its module")
        functions["start"] = records["counters"] // np.uint64(self._unit)
        if self.variant & variants.TEMPORAL:  # the first word is an ordinal
            skipped = np.where(lengths > 8, 8 // self._unit, 0)
            functions["start"] += skipped
            functions["length"] -= skipped

        if BITMAP in layout.lengths and "bitmap" in (records.dtype.names or ()):
            starts = records["bitmap"] * (records["bitmap_length"] != 0)
            _check_ranges(starts, records["bitmap_length"], layout.lengths[BITMAP] * 8, "bitmap")
            functions["bitmap_start"], functions["bitmap_length"] = starts, records["bitmap_length"]

        # Sites that have no place in the table are numbered after those that do, and stay empty.
        sites, placed = site_counts(functions), records["first_site"] != 0
        first = (records["first_site"] - np.uint64(1)) * placed
        _check_ranges(first, sites * placed, layout.sites, "value sites")
        if sites.sum() > 64 * size:
            raise MalformedError("a module has more value sites than it can use")
        spare = layout.sites + starts_of(sites * ~placed)
        functions["first_site"] = np.where(placed, first.astype(np.int64), spare)
        return functions

    def profile(self, segments: Mapping[str, Words]) -> Profile:
        """It has no values yet, since naming those takes other modules too."""
        counters = segments[COUNTERS]
        if self._unit == 1:
            counters = (counters.view(np.uint8) != 0).astype(np.uint64)
        return Profile(
            self.variant,
            self.functions,
            counters,
            self.names,
            self.raw_version,
            segments.get(BITMAP, counters[:0]).view(np.uint8),
            traces=self._name_steps(segments[TRACES]) if TRACES in segments else Traces(0, {}),
            vtable_names=frozenset(self.vtable_names.look_up(self.vtable_names.keys)) - {b""},
        )

    def repeated_names(self) -> list[bytes]:
        keys, times = np.unique(self.functions["name"], return_counts=True)
        return self.names.look_up(keys[times > 1])

    def _name_steps(self, words: Words) -> Traces:
        traces = Traces.from_words(words)
        index = NameIndex(~self._records["counters"], self._records["name"], 1)  # 0 is a place too
        named = {key: index.find(~(steps * np.uint64(8))) for key, steps in traces.steps.items()}
        return Traces(traces.seen, {key: names[names != 0] for key, names in named.items()})

    @functools.cached_property
    def function_at(self) -> Callable[[Words], Words]:
        """The hashes of the names of the functions at these offsets, or 0."""
        return NameIndex(self._records["address"], self._records["name"], 1).find

    @functools.cached_property
    def vtable_at(self) -> Callable[[Words], Words]:
        """The same for vtables, which an offset can lie anywhere in."""
        return NameIndex(
            self._vtables["address"], self._vtables["name"], self._vtables["size"]
        ).find


class NameIndex:
    """Names by address, of which 0 is none. Of several at one, llvm-profdata takes the smallest."""

    def __init__(self, starts: Words, names: Words, sizes: Words | int) -> None:
        order = np.argsort(starts, kind="stable")[len(starts) - np.count_nonzero(starts) :]
        if len(run_starts(starts[order])) < len(order):
            order = order[np.lexsort((~names[order], starts[order]))]
        self._starts, self._names = starts[order], names[order]
        self._sizes = np.broadcast_to(sizes, starts.shape)[order].astype(np.uint64)

    def find(self, offsets: Words) -> Words:
        if not len(self._starts):
            return np.zeros_like(offsets)
        at = np.searchsorted(self._starts, offsets, "right") - 1
        found: Words = self._names[at] * (offsets - self._starts[at] < self._sizes[at])
        return found


def _array_of(data: bytes, record: Record) -> NDArray[np.void]:
    if len(data) % record.itemsize:
        raise MalformedError("a module's function records are cut short")
    return np.frombuffer(data, record)


def _own_records(body: Fields, record: Record) -> Described:
    records = _array_of(body.get("records", bytes), record).copy()
    # A record's pointers count from its own address.
    position = np.arange(len(records), dtype=np.uint64) * np.uint64(record.itemsize)
    for section in {COUNTERS, BITMAP}.intersection(record.names or ()):
        records[section] += position - np.uint64(body.get(f"{section}_delta", int))
    return Described(records, Names.decode(body.get("names", bytes)))


def _check_ranges(starts: Words, lengths: NDArray[np.integer], size: int, what: str) -> None:
    inside = (starts <= size) & (starts.astype(np.int64) + lengths <= size)
    if not inside.all() or lengths.sum() > 64 * size:
        raise MalformedError(f"a function's {what} lie outside its module")
