"""What an ELF file says about its instrumentation."""

import os
from dataclasses import dataclass
from typing import NamedTuple

from shmprof.protocol.errors import ShmprofError

COUNTERS = "__llvm_prf_cnts"
RECORDS = "__llvm_prf_data"
NAMES = "__llvm_prf_names"
BITMAP = "__llvm_prf_bits"
SITES = "__llvm_prf_vals"
VTABLES = "__llvm_prf_vtab"
VTABLE_NAMES = "__llvm_prf_vns"
COVERAGE_MAP = "__llvm_covmap"
COVERAGE_FUNCTIONS = "__llvm_covfun"
CORRELATED_RECORDS = "__llvm_covdata"
CORRELATED_NAMES = "__llvm_covnames"
DEBUG_INFO = ".debug_info"
MAPS = ".shmprof.map"
OUR_NOTE = ".note.shmprof"
_EXECUTABLE = 0x4  # SHF_EXECINSTR


class Section(NamedTuple):
    address: int
    offset: int
    size: int


@dataclass(frozen=True)
class Binary:
    """
    An executable or a shared object. `sections` leaves out the empty ones, and `code` names those
    that can be run.
    """

    path: str
    machine: str
    build_id: str
    sections: dict[str, Section]
    code: tuple[str, ...] = ()
    is_library: bool = False

    @property
    def has_counters(self) -> bool:
        return COUNTERS in self.sections

    @property
    def has_library(self) -> bool:
        return OUR_NOTE in self.sections

    @property
    def largest_page(self) -> int:
        return 65536 if self.machine == "EM_AARCH64" else 4096

    @property
    def is_padded(self) -> bool:
        spans = (self.sections[name] for name in (COUNTERS, BITMAP) if name in self.sections)
        return all((span.address | span.size) % self.largest_page == 0 for span in spans)

    def size_of(self, name: str) -> int:
        return self.sections[name].size if name in self.sections else 0

    def address_of(self, name: str) -> int:
        return self.sections[name].address if name in self.sections else 0

    def read(self, name: str, limit: int = 1 << 32) -> bytes:
        if name not in self.sections:
            return b""
        with open(self.path, "rb") as file:
            file.seek(self.sections[name].offset)
            return file.read(min(limit, self.sections[name].size, os.fstat(file.fileno()).st_size))

    def pointers_in(self, name: str) -> list[int]:
        """The addresses in a section of 64-bit numbers that each count from their own place."""
        data, start = self.read(name), self.address_of(name)
        return [
            start + at + int.from_bytes(data[at : at + 8], "little", signed=True)
            for at in range(0, len(data) - 7, 8)
        ]


def inspect_binary(path: str) -> Binary | None:
    """None for anything but a readable, linked, 64-bit ELF file."""
    # Slow to import, and most exports open no binary.
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import NoteSection

    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            elf = ELFFile(file)
            if elf.elfclass != 64 or elf["e_type"] not in ("ET_EXEC", "ET_DYN"):
                return None
            sections, code = {}, []
            build_id = ""
            for section in elf.iter_sections():
                if section["sh_size"] and section["sh_type"] != "SHT_NOBITS":
                    sections[section.name] = Section(
                        section["sh_addr"], section["sh_offset"], section["sh_size"]
                    )
                if section["sh_flags"] & _EXECUTABLE:
                    code.append(section.name)
                if isinstance(section, NoteSection):
                    for note in section.iter_notes():
                        if note["n_type"] == "NT_GNU_BUILD_ID" and note["n_name"] == "GNU":
                            build_id = note["n_desc"]
            # A program has an entry point and an interpreter, or needs no library at all.
            dynamic = (one for one in elf.iter_sections() if isinstance(one, DynamicSection))
            is_library = ".interp" not in sections and (
                not elf["e_entry"] or any(list(one.iter_tags("DT_NEEDED")) for one in dynamic)
            )
            return Binary(path, elf["e_machine"], build_id, sections, tuple(code), is_library)
    except (OSError, ELFError, ValueError, OverflowError):
        return None


def require_binary(path: str) -> Binary:
    binary = inspect_binary(path)
    if binary is None:
        problem = "not a readable 64-bit ELF program" if os.path.exists(path) else "not there"
        raise ShmprofError(f"{path} is {problem}", "Name an executable or a shared library.")
    return binary
