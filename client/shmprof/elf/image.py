"""The parts of a linked file that adding lanes reads or changes: its code, and its zeroed end."""

from dataclasses import dataclass

import numpy as np
from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from shmprof.elf.binary import Binary

Addresses = NDArray[np.int64]

_SECTION_SIZE_AT, _MEMORY_SIZE_AT = 32, 40  # sh_size in Elf64_Shdr, p_memsz in Elf64_Phdr
_SYMBOL = np.dtype([("_", "<u4"), ("info", "u1"), ("__", "V3"), ("start", "<i8"), ("size", "<i8")])
_FUNCTION = 2  # STT_FUNC
# How every linker starts .eh_frame_hdr: version 1, with a count and a table of 32-bit numbers.
_UNWIND_TABLE = b"\x01\x1b\x03\x3b"


class ObstacleError(Exception):
    """Why a binary cannot have lanes, in words that follow 'because'."""


@dataclass(frozen=True)
class Image:
    """
    `code` is all the executable sections, from the address `start` and the file offset `offset`.
    The loaded image ends at `end`. `sizes` has the two fields that say so, each as its place in the
    file and the address that it counts from.
    """

    code: bytes
    start: int
    offset: int
    end: int
    sizes: tuple[tuple[int, int], ...]

    @classmethod
    def read(cls, path: str) -> "Image":
        with open(path, "rb") as file:
            elf = ELFFile(file)
            start, offset, size = _find_code(elf)
            end, sizes = _find_end(elf)
            file.seek(offset)
            return cls(file.read(size), start, offset, end, sizes)

    def grown_to(self, end: int) -> list[tuple[int, bytes]]:
        """
        The edits that add zeroed memory up to `end`. The section grows along with the segment,
        because strip and objcopy work out the segments again from the sections.
        """
        return [(place, (end - start).to_bytes(8, "little")) for place, start in self.sizes]


def _find_code(elf: ELFFile) -> tuple[int, int, int]:
    sections = [one for one in elf.iter_sections() if one["sh_flags"] & SH_FLAGS.SHF_EXECINSTR]
    start = min((one["sh_addr"] for one in sections), default=0)
    end = max((one["sh_addr"] + one["sh_size"] for one in sections), default=0)
    for segment in elf.iter_segments("PT_LOAD"):
        holds_all = segment["p_vaddr"] <= start < end <= segment["p_vaddr"] + segment["p_filesz"]
        if holds_all and segment["p_flags"] == P_FLAGS.PF_R | P_FLAGS.PF_X:
            return start, segment["p_offset"] + start - segment["p_vaddr"], end - start
    raise ObstacleError("its code is not in one read-only segment")


def _find_end(elf: ELFFile) -> tuple[int, tuple[tuple[int, int], ...]]:
    loads = [(n, one) for n, one in enumerate(elf.iter_segments()) if one["p_type"] == "PT_LOAD"]
    segment_number, segment = max(loads, key=lambda pair: pair[1]["p_vaddr"])
    end = segment["p_vaddr"] + segment["p_memsz"]
    # mold keeps empty sections, and strip complains if another one grows over them.
    loaded = [
        (number, one)
        for number, one in enumerate(elf.iter_sections())
        if one["sh_flags"] & (SH_FLAGS.SHF_ALLOC | SH_FLAGS.SHF_TLS) == SH_FLAGS.SHF_ALLOC
        and (one["sh_size"] or (one["sh_type"] == "SHT_NOBITS" and one["sh_addr"] == end))
    ]
    section_number, section = max(loaded, key=lambda pair: (pair[1]["sh_addr"], pair[0]))
    is_last = segment["p_vaddr"] <= section["sh_addr"] <= end - section["sh_size"]
    if not (is_last and section["sh_type"] == "SHT_NOBITS" and segment["p_flags"] & P_FLAGS.PF_W):
        raise ObstacleError("it does not end with zeroed data, which the lanes would extend")
    segment_at = elf["e_phoff"] + segment_number * elf["e_phentsize"] + _MEMORY_SIZE_AT
    section_at = elf["e_shoff"] + section_number * elf["e_shentsize"] + _SECTION_SIZE_AT
    return end, ((segment_at, segment["p_vaddr"]), (section_at, section["sh_addr"]))


def find_functions(binary: Binary, image: Image) -> tuple[Addresses, Addresses]:
    """Where each function starts and ends, in order and with no overlap."""
    starts, sizes = np.concatenate([_unwound_functions(binary), _named_functions(binary)], axis=1)
    is_code = (
        (sizes > 0) & (starts >= image.start) & (sizes <= image.start + len(image.code) - starts)
    )
    starts, first = np.unique(starts[is_code], return_index=True)
    ends = starts + sizes[is_code][first]
    is_apart = starts >= np.concatenate([[0], np.maximum.accumulate(ends)])[:-1]
    return starts[is_apart], ends[is_apart]


def _unwound_functions(binary: Binary) -> Addresses:
    """These survive stripping. An entry counts only if its description gives the same start."""
    header, frames = binary.read(".eh_frame_hdr"), binary.read(".eh_frame")
    if not header.startswith(_UNWIND_TABLE):
        return np.zeros((2, 0), np.int64)
    count = min(int.from_bytes(header[8:12], "little"), (len(header) - 12) // 8)
    table = np.frombuffer(header, "<i4", 2 * count, 12).astype(np.int64)
    starts, entries = table.reshape(-1, 2).T + binary.address_of(".eh_frame_hdr")
    # An entry's start follows its length and the pointer to its CIE, and counts from itself.
    words = np.frombuffer(frames, "<i4", len(frames) // 4).astype(np.int64)
    at, rest = np.divmod(entries + 8 - binary.address_of(".eh_frame"), 4)
    fits = (rest == 0) & (at >= 0) & (at + 1 < len(words))
    starts, entries, at = starts[fits], entries[fits], at[fits]
    return np.stack([starts, words[at + 1]])[:, entries + 8 + words[at] == starts]


def _named_functions(binary: Binary) -> Addresses:
    data = binary.read(".symtab")
    symbols = np.frombuffer(data, _SYMBOL, len(data) // _SYMBOL.itemsize)
    functions = symbols[symbols["info"] & 0xF == _FUNCTION]
    return np.stack([functions["start"], functions["size"]])
