"""LLVM's coverage mapping, and the count that a profile gives each range of text in it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shmprof.languages.llvm.kernels import KeyIndex
from shmprof.languages.llvm.profile import Functions, Profile, merge_profiles
from shmprof.mapping.kernels import read_map
from shmprof.profile.arrays import Words
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields, checked

Table = NDArray[np.void]

# The structures and numbers of daemon/c/regions.h and regions.c.
CODE, EXPANSION, SKIPPED, GAP, BRANCH, DECISION = range(6)
_RECORD_HEAD, _SMALLEST_RANGE = 28, 5
_RECORD = np.dtype(
    [(name, "<u8") for name in ("name", "hash", "unit", "offset", "size", "is_stub")]
)
_PLACE = [(name, "<u4") for name in ("function", "file", "view")]
_RANGE = np.dtype(
    [
        ("start", "<i8"),
        ("end", "<i8"),
        ("count", "<i8"),
        *_PLACE,
        ("detail", "<u4"),
        ("kind", "<u8"),
    ]
)
_CONDITION = [("id", "<u2"), ("next", "(2,)<u2"), ("is_folded", "(2,)?")]
_EXTENT = [(name, "<i8") for name in ("anchor", "start", "end")]
_BRANCH = np.dtype([*_EXTENT, ("counts", "(2,)<i8"), *_PLACE, *_CONDITION], align=True)


class Counted(NamedTuple):
    """
    `ranges` and `branches` are in the order of their functions. For each function, `names` has the
    key of its name and `places` its row in the `profile`, which is all zeros if it has no code.
    """

    names: Words
    places: Functions
    ranges: Table
    branches: Table
    profile: Profile


class Mapping:
    """The code of a build's map. `numbers` has the number that each of its files is to get."""

    def __init__(self, code: Fields, numbers: list[int]) -> None:
        self.file_count = len(numbers)
        self._data = code.get("functions", bytes)
        records = np.empty(len(self._data) // _RECORD_HEAD + 1, _RECORD)
        records = records[: read_map("list_records", records, self._data, len(self._data))]
        # Of several records of one name, llvm-cov takes the first that describes any code.
        order = np.lexsort((records["is_stub"], records["name"]))
        firsts = order[np.unique(records["name"][order], return_index=True)[1]]
        self._records = records[np.sort(firsts)]

        # A unit's file 0 is its directory, which gets a number past those of the files.
        keys, spans, files = [], [], list[int]()
        for unit in code.list_of("units", list):
            if len(unit) < 2 or len(key := checked(unit[0], bytes, "a unit's key")) != 8:
                raise MalformedError("a unit in its map has no key")
            own = [checked(one, int, "a unit's file") for one in checked(unit[1], list, "a unit")]
            if max(own, default=-1) >= len(numbers):
                raise MalformedError("a unit in its map has a file that the map lacks")
            keys.append(key)
            spans.append((len(files), len(own) + 1))
            files += [len(numbers), *(numbers[one] for one in own)]
        units = KeyIndex(np.frombuffer(b"".join(keys), np.uint64)).find(self._records["unit"])
        if (units < 0).any():
            raise MalformedError("a function in its map belongs to no unit")
        self._spans = np.array(spans, np.uint64).reshape(-1, 2)[units]
        self._files = np.array(files, np.uint32)

    def count(self, profile: Profile, only_if_run: bool = False) -> Counted:
        """Like llvm-cov, this leaves out a function whose counters are for other code."""
        profile = merge_profiles([profile])[0]
        known, records = profile.functions, self._records
        found = KeyIndex(_identities(known)).find(_identities(records))
        kept = (found >= 0) | (KeyIndex(known["name"].copy()).find(records["name"]) < 0)
        records, places = (
            records[kept],
            np.append(known, np.zeros(1, known.dtype)).take(found[kept]),
        )
        if only_if_run:
            before = np.append(0, np.cumsum(profile.counters != 0))
            has_run = before[places["start"] + places["length"]] > before[places["start"]]
            kept[np.flatnonzero(kept)] = has_run
            records, places = records[has_run], places[has_run]
        counters = (places[name].astype(np.uint64) for name in ("start", "length"))
        table = np.column_stack([records["offset"], records["size"], self._spans[kept], *counters])

        room, sizes = int(records["size"].sum()) // _SMALLEST_RANGE + 1, np.zeros(2, np.uint64)
        ranges, branches = np.empty(room, _RANGE), np.empty(room, _BRANCH)
        inputs = (
            table,
            len(table),
            self._data,
            self._files,
            np.ascontiguousarray(profile.counters),
        )
        read_map("count_ranges", ranges, branches, sizes, *inputs)
        return Counted(records["name"], places, ranges[: sizes[0]], branches[: sizes[1]], profile)


def _identities(functions: Table) -> Words:
    identities: Words = functions["name"] ^ functions["hash"] * np.uint64(0x9E3779B97F4A7C15)
    return identities
