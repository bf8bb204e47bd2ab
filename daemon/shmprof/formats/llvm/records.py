"""What the compiler records about each function and vtable, as it lies in a binary."""

import numpy as np

from shmprof.formats.llvm import variants
from shmprof.protocol.errors import ShmprofError

CALL, SIZE, VTABLE = range(3)
VALUE_KINDS = 3

Record = np.dtype[np.void]


def _record(with_bitmap: bool, value_kinds: int) -> Record:
    pointers = ["counters", *["bitmap"] * with_bitmap, "address", "first_site"]
    fields = [(name, "<u8") for name in ("name", "hash", *pointers)]
    fields += [("length", "<u4"), ("sites", f"({value_kinds},)<u2")]
    return np.dtype(fields + [("bitmap_length", "<u4")] * with_bitmap, align=True)


# By raw version: 8 from clang 14, 9 in 18, and 10 from 19.
_RECORDS = {8: _record(False, 2), 9: _record(True, 2), 10: _record(True, 3)}

VTABLE_RECORD = np.dtype([("name", "<u8"), ("address", "<u8"), ("size", "<u4")], align=True)


def split_version(word: int) -> tuple[int, int, Record]:
    """A version word's raw version, its variant, and the record that goes with them."""
    version = word & 0xFFFFFFFF
    variant = word - version
    if version not in _RECORDS or variant & ~variants.KNOWN:
        raise ShmprofError(
            f"it has raw profile version {version}"
            + (f" with variant {variant:#x}" if version in _RECORDS else "")
            + f", and this shmprof reads {min(_RECORDS)} to {max(_RECORDS)}",
            "Upgrade shmprof, or build with clang 14 to 22.",
        )
    return version, variant, _RECORDS[version]
