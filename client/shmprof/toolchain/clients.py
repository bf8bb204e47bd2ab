"""The programs of languages that link a client of their own, in place of libshmprof."""

import importlib
from abc import ABC, abstractmethod
from typing import ClassVar

from shmprof.elf.binary import Binary
from shmprof.protocol.toolchains import TOOLCHAINS, Toolchain, Version


class Program(ABC):
    """A binary, as the toolchain whose row names this class's module sees it."""

    # The command that makes one that can attach.
    wrapper: ClassVar[str]

    def __init__(self, toolchain: Toolchain, binary: Binary) -> None:
        self.toolchain, self.binary = toolchain, binary

    @abstractmethod
    def is_from_toolchain(self) -> bool:
        """The other methods are called only if it is."""

    @abstractmethod
    def has_counters(self) -> bool:
        """With our client or without."""

    @abstractmethod
    def has_client(self) -> bool:
        """Whether the wrapper has linked our client into it."""

    @abstractmethod
    def version(self) -> Version | None:
        """That of the toolchain, if the binary shows it."""

    @abstractmethod
    def size_in_region(self, page: int) -> int:
        """The bytes that it needs after the header of a supplied region."""


def program_of(binary: Binary) -> Program | None:
    """None unless such a language's toolchain has made the binary."""
    for toolchain in TOOLCHAINS:
        if toolchain.programs:
            program: Program = importlib.import_module(toolchain.programs).Built(toolchain, binary)
            if program.is_from_toolchain():
                return program
    return None


def has_c_api(binary: Binary) -> bool:
    """Whether it could be made to call shmprof_attach()."""
    return binary.has_library or not program_of(binary)
