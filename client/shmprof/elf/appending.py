"""
Adding the maps to a linked binary, as a read-only segment after all others.

A program header cannot be added without moving code, so the link includes an empty note that gets
a header of its own (client/c/spare/spare.h), and that header is reused. The maps also get a
section, because strip and objcopy work out the segments again from the sections. In the file
they go before the sections that are not loaded, since eu-strip would leave a gap in their place.
"""

import os
import struct
from typing import BinaryIO, NamedTuple

from shmprof.elf.binary import MAPS, Binary
from shmprof.elf.record import encode_maps

_SPARE = ".spare" + MAPS  # so the table of section names already has the new section's
_FILE = struct.Struct("<32xQQ8xHxxHH")  # where both tables lie, their lengths, and that of names
_SECTIONS_AT, _SECTION_COUNT_AT, _MOST_SECTIONS = 40, 60, 0xFF00
_SEGMENT, _SECTION = struct.Struct("<IIQQQQQQ"), struct.Struct("<IIQQQQIIQQ")
_PT_LOAD, _PT_NOTE, _PF_R, _SHT_PROGBITS, _SHF_ALLOC = 1, 4, 4, 1, 2
_CHUNK = 1 << 20


class _Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int = 0
    info: int = 0
    alignment: int = 1
    entry_size: int = 0


def _segments(file: BinaryIO) -> tuple[int, list[_Segment]]:
    start, _, count, _, _ = _FILE.unpack(os.pread(file.fileno(), _FILE.size, 0))
    table = os.pread(file.fileno(), count * _SEGMENT.size, start)
    return start, [_Segment(*row) for row in _SEGMENT.iter_unpack(table)]


def _spare_among(segments: list[_Segment], binary: Binary) -> _Segment | None:
    section = binary.sections.get(_SPARE)
    notes = (one for one in segments if one.type == _PT_NOTE)
    return next((one for one in notes if section == (one.address, one.offset, one.file_size)), None)


def has_spare_header(binary: Binary) -> bool:
    with open(binary.path, "rb") as file:
        return _spare_among(_segments(file)[1], binary) is not None


def append_maps(binary: Binary, maps: tuple[bytes, bytes]) -> bool:
    """Returns whether there was room."""
    data, page = b"".join(maps), binary.largest_page
    with open(binary.path, "r+b") as file:
        fd, (segments_at, segments) = file.fileno(), _segments(file)
        _, sections_at, _, count, _ = _FILE.unpack(os.pread(fd, _FILE.size, 0))
        if not (spare := _spare_among(segments, binary)) or not 0 < count < _MOST_SECTIONS - 1:
            return False
        segments.remove(spare)
        loads = [one for one in segments if one.type == _PT_LOAD]
        offset = max(one.offset + one.file_size for one in loads if one.file_size)
        end = max(one.address + one.memory_size for one in loads)
        address, size = end + -end % page + offset % page, len(data)
        added = _Segment(_PT_LOAD, _PF_R, offset, address, address, size, size, page)
        segments.insert(segments.index(loads[-1]) + 1, added)

        table = os.pread(fd, count * _SECTION.size, sections_at)
        sections = [_Section(*row) for row in _SECTION.iter_unpack(table)]
        name = next(one.name for one in sections if one[3:6] == binary.sections[_SPARE])
        name += _SPARE.index(MAPS)
        file_end = os.fstat(fd).st_size
        file_end = sections_at if sections_at + len(table) == file_end else file_end
        sections, sections_at = _make_room(fd, sections, offset, size, file_end)
        sections.append(_Section(name, _SHT_PROGBITS, _SHF_ALLOC, address, offset, size))
        for at, part in (
            (offset, data),
            (sections_at, b"".join(_SECTION.pack(*one) for one in sections)),
            (_SECTIONS_AT, sections_at.to_bytes(8, "little")),
            (_SECTION_COUNT_AT, (count + 1).to_bytes(2, "little")),
            (segments_at, b"".join(_SEGMENT.pack(*one) for one in segments)),
            encode_maps(binary, address, maps),
        ):
            file.seek(at)
            file.write(part)
    return True


def _make_room(
    fd: int, sections: list[_Section], start: int, size: int, end: int
) -> tuple[list[_Section], int]:
    """Move what lies from `start` to `end` on by at least `size`. Returns the next free offset."""
    moved = {one for one in sections if one.offset >= start and not one.flags & _SHF_ALLOC}
    size += -size % max([8, *(one.alignment for one in moved)])
    # A full disk shows here, while the file is still whole.
    os.posix_fallocate(fd, end, size + -end % 8 + (len(sections) + 1) * _SECTION.size)
    for at in reversed(range(start, end, _CHUNK)):
        os.pwrite(fd, os.pread(fd, min(_CHUNK, end - at), at), at + size)
    placed = [one._replace(offset=one.offset + size) if one in moved else one for one in sections]
    return placed, end + size + -end % 8
