"""
What a link does about the build's map: it hashes the sources, and puts the map in the binary.

So even a change to a comment makes a new map, and with it a new build. The daemon gets a map once
for each build. But a process copies it into a supplied region, and does so too for a library that
it loads after attaching. A linker script with its own PHDRS can leave no room for it.
"""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from mmap import PROT_READ, mmap

from shmprof.elf.appending import append_maps, has_spare_header
from shmprof.elf.binary import COVERAGE_MAP, Binary
from shmprof.elf.gcc_binary import gcov_marks
from shmprof.elf.gcc_map import gcc_code, may_inline_early, notes_of, read_notes
from shmprof.elf.llvm_map import extract_llvm_code, units_in_object
from shmprof.elf.record import can_record_maps
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.packed_map import SourceFile, encode_map
from shmprof.system.projects import project_names
from shmprof.system.texts import blob_id, count_lines, is_dependency, read_text, real_path
from shmprof.toolchain import flags
from shmprof.toolchain.execute import note


@dataclass(frozen=True)
class Mapper:
    """
    `inputs` are the link's objects and archives. `prefix_maps` are the OLD=NEW values of the
    options by which the compiler has renamed source files, as far as the link's command shows.
    """

    inputs: Sequence[str]
    prefix_maps: Sequence[str]
    started: float

    def add_maps(self, binary: Binary) -> None:
        """A binary without its map still counts, so nothing here fails the build."""
        try:
            if not needs_map(binary) or not any(maps := (self._llvm(binary), self._gcc(binary))):
                return
            problem = "" if append_maps(binary, maps) else "its linker left no program header free"
        except ShmprofError as error:
            problem = error.cause
        except OSError as error:
            problem = str(error)
        if problem:
            note(f"{binary.path} has no map, so reports will need the build's files: {problem}")

    def _llvm(self, binary: Binary) -> bytes:
        if COVERAGE_MAP not in binary.sections:
            return b""
        paths, code, units = extract_llvm_code(binary)
        found = self._find(paths)
        newest = max(map(_written_at, found), default=0)
        compiled = [self.started] * len(paths)
        for path in self.inputs:  # only after an incremental build is any of them read
            if 0 < (at := _written_at(path)) < newest and os.path.getsize(path):
                with open(path, "rb") as file, mmap(file.fileno(), 0, prot=PROT_READ) as data:
                    for unit in units.keys() & units_in_object(data):
                        _lower(compiled, units[unit], at)
        return encode_map(_describe(paths, found, compiled), code)

    def _gcc(self, binary: Binary) -> bytes:
        objects = []
        for path in notes_of(binary) if gcov_marks(binary) else ():
            with contextlib.suppress(OSError):  # a PGO build need not write them
                objects.append(read_notes(path))
        if not objects:
            return b""
        for one in (one for one in objects if one.doubt):
            note(
                f"clang does not say where it ran for {one.path}. Its sources are taken from "
                f"{one.doubt[0]}, but {one.doubt[1]} has files of their names too. If that is "
                "wrong, give the object another path, or use `shmprof cc --coverage clang`"
            )
        paths, code = gcc_code(objects)
        for record in code["objects"] if may_inline_early(binary) else ():
            record["inlines"] = True
        compiled = [time.time()] * len(paths)
        for one, record in zip(objects, code["objects"], strict=True):
            _lower(compiled, record["files"], _written_at(one.path))
        # GCC joins a name that a prefix map has made relative to the directory that it ran in.
        given = dict.fromkeys(path for one in objects for path in one.sources)
        sought = [
            real_path(one.partition("/./")[2]) if "/./" in one and not os.path.isfile(one) else path
            for one, path in zip(given, paths, strict=True)
        ]
        return encode_map(_describe(paths, self._find(sought), compiled), code)

    def _find(self, paths: list[str]) -> list[str]:
        """Where the files are now. The compiler may have been told to record other paths."""
        found = {path: self._unmapped(path) for path in paths}
        lost = {path for path, real in found.items() if not (real or is_dependency(path))}
        tried = set()
        for example in sorted(lost):
            for guess in _guesses(example) if example in lost else ():
                if guess not in tried and _moved(example, *guess):
                    tried.add(guess)
                    moved = {one: _moved(one, *guess) for one in lost if one.startswith(guess[0])}
                    if 2 * len(hits := {one for one in moved if moved[one]}) >= len(moved):
                        found |= moved
                        lost -= hits
                        break
        return [found[path] for path in paths]

    def _unmapped(self, path: str) -> str:
        """An option comes first, since another version of the file may lie at the recorded path."""
        for value in reversed(self.prefix_maps):
            real, _, recorded = value.rpartition("=")
            recorded = os.path.normpath(recorded).rstrip("/") + "/"
            if moved := _moved(path, recorded.removeprefix("./"), real):
                return moved
        return os.path.abspath(path) if os.path.isfile(path) else ""


def _moved(path: str, recorded: str, real: str) -> str:
    """The file that results from a change of the path's prefix, or nothing if there is none."""
    moved = os.path.abspath(os.path.join(real, rest := path.removeprefix(recorded)))
    is_there = path.startswith(recorded) and not os.path.isabs(rest) and os.path.isfile(moved)
    return moved if is_there else ""


def _guesses(path: str) -> Iterator[tuple[str, str]]:
    """Changes of its prefix that lead to the link's directory, or to one above."""
    parts, here = path.split("/"), os.getcwd().split("/")
    for cut in range(os.path.isabs(path), len(parts)):
        prefix = "".join(f"{part}/" for part in parts[:cut])
        # Where a directory exists, the compiler has read the file there, and it is gone.
        if not os.path.isabs(prefix) or not os.path.isdir(prefix):
            yield from ((prefix, "/".join(here[:end])) for end in range(len(here), 1, -1))


def needs_map(binary: Binary) -> bool:
    has_lines = COVERAGE_MAP in binary.sections or bool(gcov_marks(binary))
    return has_lines and can_record_maps(binary)


def spare_objects(words: Sequence[str]) -> list[str]:
    """The objects that can leave a program header free, with the likelier for this link first."""
    is_mold = "MOLD_PATH" in os.environ or any("mold" in one for one in words if one[:1] == "-")
    return [flags.SPARE_NAME, flags.WRITABLE_SPARE_NAME][:: -1 if is_mold else 1]


def lacks_spare_header(binary: Binary) -> bool:
    return needs_map(binary) and not has_spare_header(binary)


def _written_at(path: str) -> float:
    """0 for a file that is missing, or whose time is wrong since it lies in the future."""
    with contextlib.suppress(OSError):
        if (at := os.stat(path).st_mtime) <= time.time():
            return at
    return 0


def _lower(times: list[float], numbers: list[int], at: float) -> None:
    for number in numbers:
        times[number] = min(times[number], at or times[number])


def _describe(paths: list[str], found: list[str], compiled: list[float]) -> list[SourceFile]:
    files = []
    known = [real or path for path, real in zip(paths, found, strict=True)]
    for path, name, real, at in zip(paths, project_names(known), found, compiled, strict=True):
        if (text := read_text(real)) is None:
            files.append(SourceFile(path, name))
        elif _written_at(real) > at:
            files.append(SourceFile(path, name, is_edited=True))
        else:
            files.append(SourceFile(path, name, blob_id(text), count_lines(text)))
    return files
