"""Taking the code of a build's map from the .gcno files in which GCC notes its flow graphs."""

import os
import struct
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any, NamedTuple

from shmprof.elf.binary import Binary
from shmprof.elf.gcc_binary import BY_CLANG, CLANG_AS_4, CLANG_AS_11, Dialect, sections_with_paths
from shmprof.elf.scan import pack_notes
from shmprof.protocol.errors import MalformedError
from shmprof.system.texts import real_path

SUFFIX = ".gcno"

_MAGIC = b"oncg"
_HEADER = struct.Struct("<4sII")
_WORD = 4
_DOT = b"\1\0\0\0.\0\0\0"  # what clang gives as the directory that it ran in


class NotesFile(NamedTuple):
    """
    `fields` is the object's record in a map, but for the numbers of its `sources`. If it is unclear
    where those are, `doubt` has the directory that was taken and then the others.
    """

    path: str
    sources: list[str]
    fields: dict[str, Any]
    doubt: tuple[str, ...] = ()


def read_notes(path: str) -> NotesFile:
    with open(path, "rb", buffering=0) as file:
        if os.pread(file.fileno(), len(_MAGIC), 0) != _MAGIC:
            raise MalformedError("it is not a .gcno file")
        return decode_notes(path, file.read())


def decode_notes(path: str, data: bytes) -> NotesFile:
    damaged = MalformedError("it is cut short or damaged")
    if len(data) < _HEADER.size:
        raise damaged
    _, version, stamp = _HEADER.unpack_from(data)
    if version == CLANG_AS_4 or (version == CLANG_AS_11 and data.startswith(_DOT, _HEADER.size)):
        version |= BY_CLANG
    major, unit, has_checksum, is_clangs = Dialect.of(version)
    start = _HEADER.size + _WORD * has_checksum + _WORD
    end = start + int.from_bytes(data[start - _WORD : start], "little") * unit
    first_record = _HEADER.size if major == 4 else end + _WORD
    if (packed := pack_notes(data, first_record, unit, major == 4)) is None:
        raise damaged
    identities, names, files, numbers = packed
    given = os.fsdecode(files).split("\0")[:-1]
    directory, *others = (
        _clang_directories(path, given)
        if is_clangs
        else [os.fsdecode(data[start:end].partition(b"\0")[0])]
    )
    sources = [os.path.join(directory, name) for name in given]
    fields = {"name": os.fsencode(os.path.basename(path)), "version": version, "stamp": stamp}
    fields |= {"identities": identities, "names": names, "graphs": numbers}
    if is_clangs:  # its stamp is a checksum, which small objects of one name can share
        fields["place"] = os.fsencode(os.path.abspath(path))
    return NotesFile(path, sources, fields, (directory, *others) if others else ())


def _clang_directories(path: str, names: list[str]) -> list[str]:
    """
    Where clang may have run, which it does not record. That is the nearest directory above the
    file, or else ours, from which its relative names lead to files. If the names lead to other
    files from further ones, those follow, unless the object lies beside its sources.
    """
    relative = {name for name in names if not os.path.isabs(name)}
    above = map(str, PurePath(os.path.abspath(path)).parents)
    found: dict[frozenset[str], str] = {}
    for at, directory in enumerate([*above, os.getcwd()]):
        paths = [os.path.join(directory, name) for name in relative]
        if all(map(os.path.isfile, paths)):
            found.setdefault(frozenset(map(real_path, paths)), directory)
            if at == 0:
                break
    return list(found.values()) or [os.getcwd()]


def gcc_code(objects: Iterable[NotesFile]) -> tuple[list[str], dict[str, Any]]:
    """The paths of the source files, and the code that refers to them."""
    numbers: dict[str, int] = {}
    records = [
        one.fields | {"files": [numbers.setdefault(path, len(numbers)) for path in one.sources]}
        for one in objects
    ]
    return [real_path(path) for path in numbers], {"objects": records}


def may_inline_early(binary: Binary) -> bool:
    """Whether any of its instrumented objects is known to have been optimised in that way."""
    for line in binary.read(".GCC.command.line").split(b"\0"):
        words = line.split()
        levels = [word for word in words if word.startswith(b"-O")]
        is_off = {b"-fno-early-inlining", b"-fno-inline"}.intersection(words)
        if b"-ftest-coverage" in words and levels[-1:] not in ([], [b"-O0"]) and not is_off:
            return True
    return False


def notes_of(binary: Binary) -> list[str]:
    """Where the compiler has put the .gcno file of each of the binary's objects."""
    data, found, end = b"\0".join(map(binary.read, sections_with_paths(binary))), [], 0
    while end := data.find(b".gcda\0", end) + 1:
        # The data before a path need not end with a zero, and may have a slash.
        parts = os.fsdecode(data[data.rfind(b"\0", 0, end) + 1 : end] + b"gcda").split("/")
        paths = [beside_object("/" + "/".join(parts[at:])) for at in range(1, len(parts))]
        found += [next(filter(os.path.exists, paths), paths[0])] if paths else []
    return list(dict.fromkeys(found))


def beside_object(gcda: str) -> str:
    """With -fprofile-dir, the name is the object's whole path, with # for / and ^ for `..`."""
    name = os.path.basename(gcda)
    if name.startswith("#"):
        gcda = "/".join(".." if part == "^" else part for part in name.split("#"))
    return os.path.splitext(gcda)[0] + SUFFIX
