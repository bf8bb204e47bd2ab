"""
Decoding x86-64 code.

Bytes alone do not say where an instruction starts: the last byte of one can look like a prefix of
the next. So every function is decoded from its start, and only if that ends exactly at its end do
its instructions count. All further questions are about whole instructions.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import numpy.typing
from iced_x86 import Decoder, Instruction, MemorySize, Mnemonic, OpKind, Register

from shmprof.elf.image import Addresses
from shmprof.elf.scan import mark_instructions

Mask = np.typing.NDArray[np.bool_]

LOCK_PREFIX, GS_PREFIX = 0xF0, 0x65
DISPLACEMENT_AT = 4  # after the prefix, REX, the opcode and ModRM

_LONGEST = 15
_ADDING = (Mnemonic.INC, Mnemonic.DEC, Mnemonic.ADD, Mnemonic.SUB)
_OTHER_PREFIXES = (0x66, 0x67, 0xF0, 0xF2, 0xF3)


class Additions(NamedTuple):
    """Instructions that add to a 64-bit word. Each is an offset from the start of the code."""

    starts: Addresses
    ends: Addresses
    targets: Addresses

    def only(self, chosen: Mask) -> "Additions":
        return Additions(self.starts[chosen], self.ends[chosen], self.targets[chosen])


def find_instructions(code: bytes, starts: Addresses, ends: Addresses) -> Mask:
    """
    For each byte, whether an instruction of these functions starts there. The bytes before an
    instruction's constants settle its length, so the decoder is asked once for each such form.
    """
    assert ((starts >= 0) & (starts <= ends) & (ends <= len(code))).all()

    def decode(start: int) -> int:
        instruction, decoder = _decoded(code, start)
        constants = decoder.get_constant_offsets(instruction)
        leading = constants.displacement_offset or constants.immediate_offset or len(instruction)
        return len(instruction) | leading << 8 if instruction else 0

    return np.frombuffer(
        mark_instructions(code, starts.tobytes(), ends.tobytes(), decode), np.bool_
    )


def starting_with(code: bytes, is_start: Mask, byte: int) -> Addresses:
    return np.flatnonzero(is_start & (np.frombuffer(code, np.uint8) == byte))


def words_at(code: bytes | bytearray) -> np.typing.NDArray[np.int32]:
    """A view with the 32-bit number that starts at each byte."""
    return np.ndarray(len(code) - 3, "<i4", code, strides=1)


def _decoded(code: bytes, start: int) -> tuple[Instruction, Decoder]:
    decoder = Decoder(64, code[start : start + _LONGEST])
    return decoder.decode(), decoder


def _length_if_adding(code: bytes, start: int, has_prefix: Callable[[Instruction], bool]) -> int:
    """client/c/core/relock.c has to know every form that this accepts."""
    instruction, decoder = _decoded(code, start)
    is_adding = (
        instruction.mnemonic in _ADDING
        and instruction.op0_kind == OpKind.MEMORY
        and instruction.memory_base == Register.RIP
        and instruction.memory_size == MemorySize.UINT64
        and has_prefix(instruction)
        and code[start + 1] in (0x48, 0x4C)
        and decoder.get_constant_offsets(instruction).displacement_offset == DISPLACEMENT_AT
    )
    return len(instruction) if is_adding else 0


def find_additions(code: bytes, instructions: Addresses, prefix: int) -> Additions:
    """Those with this prefix alone. Their first four bytes say what kind of instruction it is."""

    def has_prefix(one: Instruction) -> bool:
        found = (one.has_lock_prefix, one.segment_prefix)
        return found == ((True, Register.NONE) if prefix == LOCK_PREFIX else (False, Register.GS))

    words = words_at(code)
    starts = instructions[np.frombuffer(code, np.uint8)[instructions] == prefix]
    starts = starts[starts + DISPLACEMENT_AT < len(words)]
    heads, examples = np.unique(words[starts], return_index=True)
    by_head = [_length_if_adding(code, start, has_prefix) for start in starts[examples].tolist()]
    ends = starts + np.array(by_head, np.int64)[np.searchsorted(heads, words[starts])]
    return Additions(starts, ends, ends + words[starts + DISPLACEMENT_AT]).only(ends > starts)


def using_gs(code: bytes, is_start: Mask) -> Iterator[int]:
    """The instructions with a GS prefix, which may follow two others."""
    data = np.frombuffer(code, np.uint8)
    starts = (np.flatnonzero(data == GS_PREFIX)[:, None] - np.arange(3)).clip(0).ravel()
    suspects = starts[is_start[starts] & np.isin(data[starts], (GS_PREFIX, *_OTHER_PREFIXES))]
    return (at for at in suspects.tolist() if _decoded(code, at)[0].segment_prefix == Register.GS)
