"""
A msgpack map behind a header that identifies the format and detects damage.

The header is a magic of 8 bytes, the version and the payload's CRC-32 in 4 bytes each, and the
payload's size in 8 bytes. The numbers are little-endian, and the payload is the map.
"""

import struct
import zlib
from typing import Any, NamedTuple

import msgpack

from shmprof.protocol.errors import MalformedError, VersionError
from shmprof.protocol.fields import Fields

# Magic, version, the payload's CRC-32 and its size.
_HEADER = struct.Struct("<8sIIQ")


class Frame(NamedTuple):
    magic: bytes
    version: int
    what: str

    def encode(self, fields: dict[str, Any]) -> bytes:
        packer = msgpack.Packer(autoreset=False)  # so that getbuffer() can avoid a copy
        packer.pack(fields)
        payload = packer.getbuffer()
        header = _HEADER.pack(self.magic, self.version, zlib.crc32(payload), len(payload))
        return b"".join([header, payload])

    def decode(self, data: bytes) -> Fields:
        if len(data) < _HEADER.size:
            raise MalformedError("it is cut short inside its header")
        magic, version, checksum, size = _HEADER.unpack_from(data)
        if magic != self.magic:
            raise MalformedError(f"it is not a {self.what}")
        if not 1 <= version <= self.version:
            raise VersionError(f"the {self.what}", version, self.version)
        payload = memoryview(data)[_HEADER.size :]
        if len(payload) < size:
            raise MalformedError(f"it is cut short at {len(data)} of {_HEADER.size + size} bytes")
        if len(payload) > size or zlib.crc32(payload) != checksum:
            raise MalformedError("it is damaged: its checksum does not match")
        return Fields.unpack(payload)
