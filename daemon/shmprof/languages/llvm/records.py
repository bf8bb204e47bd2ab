"""What the compiler records about each function and vtable, as it lies in a binary."""

import numpy as np

from shmprof.languages.llvm import variants
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.toolchains import CLANG, RAW_VERSIONS

CALL, SIZE, VTABLE = range(3)
VALUE_KINDS = 3

Record = np.dtype[np.void]


def _record(version: int) -> Record:
    """The two fields that came with version 11 are for code that runs on a GPU."""
    with_bitmap, for_gpus, value_kinds = version >= 9, version >= 11, 3 if version >= 10 else 2
    pointers = ["counters", *["uniform"] * for_gpus, *["bitmap"] * with_bitmap]
    pointers += ["address", "first_site"]
    fields = [(name, "<u8") for name in ("name", "hash", *pointers)]
    fields += [("length", "<u4"), ("sites", f"({value_kinds},)<u2")]
    fields += [("wave_size", "<u2")] * for_gpus
    return np.dtype(fields + [("bitmap_length", "<u4")] * with_bitmap, align=True)


_RECORDS = {version: _record(version) for version in RAW_VERSIONS}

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
            f"Upgrade shmprof, or build with clang {CLANG.span}.",
        )
    return version, variant, _RECORDS[version]
