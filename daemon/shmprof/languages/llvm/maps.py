"""
Where the map of an LLVM build comes from: its manifest, or else its binary.

The map's part `code` has these fields:

    returns_twice   whether the binary calls longjmp or the like, so that a count below zero proves
                    no race
    units           for each compilation: the first 8 bytes of the MD5 of its encoded list of files,
                    by which its functions refer to it, and the rows of its files from 1 on. Its
                    file 0 is its directory.
    functions       the section __llvm_covfun, in version 6 or 7 of LLVM's format:
                    https://llvm.org/docs/CoverageMappingFormat.html
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from shmprof.elf.binary import CORRELATED_NAMES, NAMES, Binary
from shmprof.elf.llvm_map import extract_llvm_code
from shmprof.elf.record import read_maps
from shmprof.languages.llvm.names import Names
from shmprof.languages.llvm.profile import Profile
from shmprof.languages.llvm.ranges import Mapping
from shmprof.mapping.build_map import unhashed_files
from shmprof.protocol.fields import Fields
from shmprof.protocol.packed_map import PackedMap, SourceFile

BUILDS_KEPT = 4


@dataclass(frozen=True, eq=False)
class Map:
    """
    Only the last few stay decoded, so that many builds do not fill the memory. That serves a reader
    that counts one program again and again.
    """

    files: list[SourceFile]
    code: Callable[[], Fields]

    @staticmethod
    @functools.lru_cache(BUILDS_KEPT)
    def of_packed(data: bytes) -> "Map":
        packed = PackedMap(data)
        return Map(packed.files(), packed.code)

    @classmethod
    def of_binary(cls, binary: Binary) -> "Map":
        if packed := read_maps(binary)[0]:
            return cls.of_packed(packed)
        files = unhashed_files(extract_llvm_code(binary).paths)
        return cls(files, lambda: Fields(extract_llvm_code(binary).code))

    def decode(self) -> Mapping:
        return _decode(self)

    @functools.cached_property
    def proves_races(self) -> bool:
        """Whether a count far below zero can have no other cause."""
        return self.code().optional("returns_twice", bool) is False


@functools.lru_cache(BUILDS_KEPT)
def _decode(one: Map) -> Mapping:
    """Two spellings of one path get one number."""
    numbers: dict[str, int] = {}
    own = [numbers.setdefault(file.path, at) for at, file in enumerate(one.files)]
    return Mapping(one.code(), own)


def profile_of_no_run(binary: Binary) -> Profile:
    return replace(
        Profile.empty(), names=Names.decode(binary.read(NAMES) or binary.read(CORRELATED_NAMES))
    )
