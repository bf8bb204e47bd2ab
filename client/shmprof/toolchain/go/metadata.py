"""What Go's `cover` records of a package, in the layout of its package internal/coverage."""

import struct
from typing import NamedTuple

from shmprof.toolchain.go.tools import unknown_go

_HEADER = struct.Struct("<I36xI")  # its size, and the number of functions


class Block(NamedTuple):
    """Statements that run together. Columns count bytes from 1, and the end is not part of it."""

    line: int
    column: int
    end_line: int
    end_column: int
    statements: int


class CoveredFunction(NamedTuple):
    """`file` is as a text profile has it. A literal is a function only outside any other."""

    name: str
    file: bytes
    blocks: list[Block]
    is_literal: bool


class _Cursor:
    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def number(self) -> int:
        value = shift = 0
        while True:
            byte, self.at = self.data[self.at], self.at + 1
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return value

    def string(self) -> bytes:
        size = self.number()
        self.at += size
        return self.data[self.at - size : self.at]


def decode_metadata(data: bytes) -> list[CoveredFunction]:
    try:
        size, count = _HEADER.unpack_from(data)
        cursor, functions = _Cursor(data, _HEADER.size + 4 * count), []
        strings = [cursor.string() for _ in range(cursor.number())]
        for _ in range(count):
            length, name, file = cursor.number(), strings[cursor.number()], strings[cursor.number()]
            blocks = [Block(*(cursor.number() for _ in Block._fields)) for _ in range(length)]
            functions.append(CoveredFunction(name.decode(), file, blocks, bool(cursor.number())))
    except (struct.error, IndexError, UnicodeDecodeError) as error:
        raise unknown_go("a package's coverage metadata cannot be read") from error
    if not size == cursor.at == len(data):
        raise unknown_go("a package's coverage metadata has parts that are not known")
    return functions
