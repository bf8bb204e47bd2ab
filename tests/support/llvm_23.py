"""
LLVM 23's tools, under the names that Debian would give them.

conda-forge has its compiler, but neither llvm-profdata nor llvm-cov. LLVM 22's stand in for them,
and get each raw profile rewritten from version 11 to 10. That only drops the fields for GPUs, which
must be empty. It uses none of shmprof's code, so expected values still come from stock tools.
"""

import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

_START = b"\x81rforpl\xff" + struct.pack("<I", 11)
_HEADER = struct.Struct("<19Q")
_RECORD, _OLD_RECORD = struct.Struct("<7QI4HI"), struct.Struct("<6QI3H2xI")


def _as_version_10(profile):
    magic, version, ids, count, *sizes = _HEADER.unpack_from(profile)
    kept, (uniform, padding, _), rest = sizes[:5], sizes[5:8], sizes[8:]
    assert uniform == padding == 0
    start, records = _HEADER.size + ids, b""
    for number in range(count):
        fields = _RECORD.unpack_from(profile, start + number * _RECORD.size)
        name, digest, counters, _, bitmap, *middle, wave_size, bitmap_length = fields
        assert wave_size == 0
        # A pointer counts from its own record, which now lies a word earlier for each one before.
        moved = [(pointer + 8 * number) % 2**64 for pointer in (counters, bitmap)]
        records += _OLD_RECORD.pack(name, digest, *moved, *middle, bitmap_length)
    header = struct.pack("<16Q", magic, version - 1, ids, count, *kept, *rest)
    return (
        header + profile[_HEADER.size : start] + records + profile[start + count * _RECORD.size :]
    )


def _readable(word, copy):
    """A file has one profile for each module that wrote to it."""
    data = Path(word).read_bytes() if os.path.isfile(word) else b""
    if not data.startswith(_START):
        return word
    copy.write_bytes(b"".join(_as_version_10(_START + one) for one in data.split(_START)[1:]))
    return copy


def install(directory, compilers):
    """`compilers` is the bin directory of conda-forge's clang."""
    directory.mkdir(parents=True, exist_ok=True)
    links = {name: compilers / name for name in ("clang-23", "clang++-23")}
    links["llvm-cov-23"] = "/usr/bin/llvm-cov-22"
    for name, target in links.items():
        (directory / name).symlink_to(target)
    script = directory / "llvm-profdata-23"
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I "{__file__}" "$@"\n')
    script.chmod(0o755)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        words = [_readable(word, Path(scratch, str(at))) for at, word in enumerate(sys.argv[1:])]
        sys.exit(subprocess.call(["llvm-profdata-22", *words]))
