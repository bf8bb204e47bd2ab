"""The names section: blocks of names, each plain or compressed, which records refer to by hash."""

import functools
import hashlib
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shmprof.elf.llvm_map import read_leb128
from shmprof.languages.llvm import kernels
from shmprof.profile.arrays import Indices, Words, starts_of
from shmprof.protocol.errors import MalformedError

MAX_NAMES = 1 << 24
MAX_NAMES_SIZE = 2 << 30
_SEPARATOR = b"\x01"


@dataclass(frozen=True)
class Names:
    """Ranges of `text` and their `keys`. A name's key is the first half of its MD5."""

    text: bytes
    keys: Words
    starts: Indices
    sizes: Indices

    @classmethod
    def decode(cls, section: bytes) -> "Names":
        text = _SEPARATOR.join(_read_blocks(section))
        if text.count(_SEPARATOR) >= MAX_NAMES:
            raise MalformedError(f"a module has more than {MAX_NAMES} names")
        ends = np.flatnonzero(np.frombuffer(text + _SEPARATOR, np.uint8) == _SEPARATOR[0])
        return cls._of_sizes(text, np.diff(ends, prepend=-1) - 1)

    @classmethod
    def of_list(cls, names: Sequence[bytes]) -> "Names":
        return cls._of_sizes(_SEPARATOR.join(names), np.fromiter(map(len, names), np.int64))

    @classmethod
    def _of_sizes(cls, text: bytes, sizes: Indices) -> "Names":
        starts = starts_of(sizes + 1)
        return cls(text, kernels.hash_names(text, starts, sizes), starts, sizes)

    @classmethod
    def join(cls, parts: Sequence["Names"]) -> "Names":
        if len(parts) == 1:
            return parts[0]
        shifts = starts_of(np.array([len(part.text) for part in parts]))
        return cls(
            b"".join(part.text for part in parts),
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.starts + at for part, at in zip(parts, shifts, strict=True)]),
            np.concatenate([part.sizes for part in parts]),
        )

    @functools.cached_property
    def _index(self) -> kernels.KeyIndex:
        return kernels.KeyIndex(self.keys)

    def has(self, keys: Words) -> NDArray[np.bool_]:
        return self._index.find(keys) >= 0

    def locate(self, keys: Words) -> tuple[Indices, Indices]:
        """The starts and the sizes of these names."""
        found = self._index.find(keys)
        if (found < 0).any():
            raise MalformedError("a module has a function with no name")
        return self.starts[found], self.sizes[found]

    def look_up(self, keys: Words) -> list[bytes]:
        starts, sizes = (array.tolist() for array in self.locate(keys))
        return [self.text[at : at + size] for at, size in zip(starts, sizes, strict=True)]

    def decode_all(self) -> list[str]:
        return os.fsdecode(self.text).split(_SEPARATOR.decode())


def key_of(name: bytes) -> int:
    return int.from_bytes(hashlib.md5(name, usedforsecurity=False).digest()[:8], "little")


def encode_names(names: Sequence[bytes]) -> bytes:
    """One plain block, or none."""
    text = _SEPARATOR.join(names)
    size = [len(text) >> shift & 0x7F for shift in range(0, len(text).bit_length(), 7)]
    return bytes([*(part | 0x80 for part in size[:-1]), *size[-1:], 0]) + text if text else b""


def _read_blocks(section: bytes) -> list[bytes]:
    blocks = []
    at, total = 0, 0
    while at < len(section):
        size, at = read_leb128(section, at)
        packed_size, at = read_leb128(section, at)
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
        blocks.append(block)
        while at < len(section) and not section[at]:
            at += 1
    return blocks
