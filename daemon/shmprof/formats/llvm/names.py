"""The names section: blocks of names, each plain or compressed, which records refer to by hash."""

import hashlib
import zlib

import numpy as np

from shmprof.protocol.errors import MalformedError

MAX_NAMES_SIZE = 2 << 30


def decode_names(section: bytes) -> dict[int, bytes]:
    """Map each name's hash, the first half of its MD5, to the name."""
    names: list[bytes] = []
    at, total = 0, 0
    while at < len(section):
        size, at = _read_leb128(section, at)
        packed_size, at = _read_leb128(section, at)
        total += size
        if total > MAX_NAMES_SIZE:
            raise MalformedError(f"a module has more than {MAX_NAMES_SIZE} bytes of names")
        block = section[at : at + (packed_size or size)]
        at += len(block)
        try:
            block = zlib.decompressobj().decompress(block, size + 1) if packed_size else block
        except zlib.error as error:
            raise MalformedError("a module's function names do not decompress") from error
        if len(block) != size:
            raise MalformedError("a module's function names are cut short")
        names += block.split(b"\x01")
        while at < len(section) and not section[at]:
            at += 1
    digests = b"".join([hashlib.md5(name, usedforsecurity=False).digest() for name in names])
    return dict(zip(np.frombuffer(digests, "<u8")[::2].tolist(), names, strict=True))


def _read_leb128(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 9]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, at + index + 1
    raise MalformedError("a module's function names are cut short")
