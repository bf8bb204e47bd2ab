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
CORRELATED_RECORDS = "__llvm_covdata"
CORRELATED_NAMES = "__llvm_covnames"
DEBUG_INFO = ".debug_info"
_OUR_NOTE = ".note.shmprof"


class Section(NamedTuple):
    address: int
    offset: int
    size: int


@dataclass(frozen=True)
class Binary:
    """An executable or a shared object. `sections` leaves out the empty ones."""

    path: str
    machine: str
    build_id: str
    sections: dict[str, Section]

    @property
    def has_counters(self) -> bool:
        return COUNTERS in self.sections

    @property
    def has_library(self) -> bool:
        return _OUR_NOTE in self.sections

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


def inspect_binary(path: str) -> Binary | None:
    """None for anything but a readable, linked, 64-bit ELF file."""
    # Slow to import, and most exports open no binary.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import NoteSection

    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            elf = ELFFile(file)
            if elf.elfclass != 64 or elf["e_type"] not in ("ET_EXEC", "ET_DYN"):
                return None
            sections = {}
            build_id = ""
            for section in elf.iter_sections():
                if section["sh_size"] and section["sh_type"] != "SHT_NOBITS":
                    sections[section.name] = Section(
                        section["sh_addr"], section["sh_offset"], section["sh_size"]
                    )
                if isinstance(section, NoteSection):
                    for note in section.iter_notes():
                        if note["n_type"] == "NT_GNU_BUILD_ID" and note["n_name"] == "GNU":
                            build_id = note["n_desc"]
            return Binary(path, elf["e_machine"], build_id, sections)
    except (OSError, ELFError, ValueError, OverflowError):
        return None


def require_binary(path: str) -> Binary:
    binary = inspect_binary(path)
    if binary is None:
        problem = "not a readable 64-bit ELF program" if os.path.exists(path) else "not there"
        raise ShmprofError(f"{path} is {problem}", "Name an executable or a shared library.")
    return binary
