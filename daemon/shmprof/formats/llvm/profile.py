"""Functions and their counters, decoded from a manifest and a series, in LLVM's own terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shmprof.formats.llvm.arrays import run_starts, spread, starts_of
from shmprof.formats.llvm.names import Names
from shmprof.profile.rules import Words
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import Manifest

VARIANT_IR = 1 << 56
_VARIANT_NAMES = {1 << 55: "loop entries", 1 << 58: "entry first"}
VALUE_KINDS = 3

FUNCTION = np.dtype(
    [
        ("name", "<u8"),
        ("hash", "<u8"),
        ("start", "<i8"),
        ("length", "<i8"),
        ("sites", "<i8", VALUE_KINDS),
    ]
)


def _record(size: int, length_at: int, value_kinds: int) -> "np.dtype[np.void]":
    return np.dtype(
        {
            "names": ["name", "hash", "counters", "length", "sites"],
            "formats": ["<u8", "<u8", "<u8", "<u4", f"({value_kinds},)<u2"],
            "offsets": [0, 8, 16, length_at, length_at + 4],
            "itemsize": size,
        }
    )


# A function's record in the binary, by raw version: 8 from clang 14, 9 in 18, and 10 from 19.
_RECORDS = {8: _record(48, 40, 2), 9: _record(64, 48, 2), 10: _record(64, 48, 3)}


@dataclass(frozen=True)
class Profile:
    """Each of `functions` has `length` of `counters`, from `start` on. Several may share them."""

    variant: int
    functions: NDArray[np.void]
    counters: Words
    names: Names

    @classmethod
    def empty(cls) -> "Profile":
        return cls(0, np.zeros(0, FUNCTION), np.zeros(0, np.uint64), Names.decode(b""))

    def with_counters(self, counters: Words) -> "Profile":
        return replace(self, counters=counters)

    def packed(self) -> "Profile":
        """The same, with each function's counters its own and following the last one's."""
        functions = self.functions.copy()
        counters = self.counters[spread(functions["start"], functions["length"])]
        functions["start"] = starts_of(functions["length"])
        return replace(self, functions=functions, counters=counters)


def describe_variant(variant: int) -> str:
    extras = [name for bit, name in _VARIANT_NAMES.items() if variant & bit]
    return ", ".join(["IR (PGO)" if variant & VARIANT_IR else "front-end (coverage)", *extras])


class Module:
    """A decoded manifest, which turns the module's words into profiles."""

    def __init__(self, manifest: Manifest) -> None:
        layout = manifest.layout
        if layout.format != "llvm" or layout.lengths.keys() != {"counters"}:
            raise ShmprofError(
                f"it has counters of a kind that this shmprof cannot read ({layout.format!r})",
                "Upgrade shmprof, or leave it out with --name or --build.",
            )
        body = Fields.unpack(manifest.body())
        version = body.get("raw_version", int) & 0xFFFFFFFF
        self.variant = body.get("raw_version", int) - version
        if version not in _RECORDS or self.variant & ~(VARIANT_IR | sum(_VARIANT_NAMES)):
            raise ShmprofError(
                f"it has raw profile version {version}"
                + (f" with variant {self.variant:#x}" if version in _RECORDS else "")
                + f", and this shmprof reads {min(_RECORDS)} to {max(_RECORDS)}",
                "Upgrade shmprof, or build with clang 14 to 22.",
            )
        self.since_llvm_21 = bool(body.get("since_llvm_21", int))
        self.names_section = body.get("names", bytes)
        self._functions = _decode_records(body, _RECORDS[version], layout.words)
        self._names = Names.decode(self.names_section)
        self._names.locate(self._functions["name"])  # fails now if one is missing

    def profile(self, words: Words) -> Profile:
        return Profile(self.variant, self._functions, words, self._names)


def _decode_records(body: Fields, record: "np.dtype[np.void]", words: int) -> NDArray[np.void]:
    data = body.get("records", bytes)
    if len(data) % record.itemsize:
        raise MalformedError("a module's function records are cut short")
    raw = np.frombuffer(data, record)
    # A record points to its counters relative to its own address.
    position = np.arange(len(raw), dtype=np.uint64) * np.uint64(record.itemsize)
    offsets = raw["counters"] + position - np.uint64(body.get("counters_delta", int))
    functions = np.zeros(len(raw), FUNCTION)
    for name in ("name", "hash", "length"):
        functions[name] = raw[name]
    functions["start"] = offsets >> np.uint64(3)
    functions["sites"][:, : raw["sites"].shape[1]] = raw["sites"]
    lengths = functions["length"]
    inside = (lengths > 0) & (functions["start"] + lengths <= words) & (offsets % np.uint64(8) == 0)
    if not inside.all() or lengths.sum() > 64 * words:
        raise MalformedError("a function's counters lie outside its module")
    return functions


def merge_profiles(profiles: Sequence[Profile]) -> tuple[Profile, list[bytes]]:
    """
    Add up functions with the same name and hash, as llvm-profdata does. Like it, leave out one
    whose number of counters differs from the first one's, and return the names of those. The
    result is in the order of the names' keys.
    """
    joined = _join(profiles)
    order = np.argsort(joined.functions["name"])
    functions = joined.functions.take(order)
    if len(run_starts(functions["name"])) == len(functions):
        return replace(joined, functions=functions), []

    functions = functions.take(np.lexsort((order, functions["hash"], functions["name"])))
    is_first = np.ones(len(functions), bool)
    is_first[1:] = (np.diff(functions["name"]) != 0) | (np.diff(functions["hash"]) != 0)
    merged = replace(joined, functions=functions.compress(is_first)).packed()
    repeats = functions.compress(~is_first)
    targets = merged.functions.take((np.cumsum(is_first) - 1)[~is_first])
    fits = targets["length"] == repeats["length"]
    lengths = repeats["length"][fits]
    added = joined.counters[spread(repeats["start"][fits], lengths)]
    np.add.at(merged.counters, spread(targets["start"][fits], lengths), added)
    return merged, sorted(set(joined.names.look_up(repeats["name"][~fits])))


def _join(profiles: Sequence[Profile]) -> Profile:
    if len(profiles) == 1:
        return profiles[0]
    functions = np.concatenate([profile.functions for profile in profiles])
    shifts = starts_of(np.array([len(profile.counters) for profile in profiles]))
    functions["start"] += np.repeat(shifts, [len(profile.functions) for profile in profiles])
    counters = np.concatenate([profile.counters for profile in profiles])
    names = Names.join([profile.names for profile in profiles])
    return Profile(profiles[0].variant, functions, counters, names)
