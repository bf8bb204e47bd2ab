"""The step that links a program: it joins the packages' parts into a map, and adds the client."""

import mmap
import os
import re
import shutil
import struct
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from shmprof.elf.go_record import NO_FILE, STARTS_RUNTIME, encode_record
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.packed_map import SourceFile, encode_map
from shmprof.toolchain.execute import become, call, file_has
from shmprof.toolchain.go.parts import ACCESSOR, Part, find_part
from shmprof.toolchain.go.runtime import HOOKED
from shmprof.toolchain.go.tools import CLIENT, RUNTIMES, option_of, unknown_go

_MEMBER = struct.Struct("16s32x10s2x")  # the name and the size in an archive
_OBJECT_MAGIC = re.compile(rb"\n!\n\0go\d+ld")
_FINGERPRINT_SIZE = 8
_ESCAPES = [f"\\x{byte:02x}" for byte in range(256)]


def run_link(command: list[str]) -> int:
    lines = os.fsdecode(Path(option_of(command, "-importcfg") or "").read_bytes())
    archives = dict(re.findall(r"(?m)^packagefile ([^=]+)=(.*)$", lines))
    parts, is_hooked = _search(archives | {"main": command[-1]})
    if not file_has(command[-1], STARTS_RUNTIME):
        if not parts:
            return become(command)
        raise ShmprofError(
            "-coverpkg leaves out the program's main package, so Go would never start its "
            "coverage runtime, and the program could not attach",
            "Add that package to -coverpkg. Reports can leave it out with --exclude.",
        )
    if not is_hooked:
        raise unknown_go("its coverage runtime was not compiled with shmprof's hooks")
    with tempfile.TemporaryDirectory(prefix="shmprof-") as scratch:
        build, client, main = (Path(scratch, name) for name in ("build.go", "client.a", "main.a"))
        build.write_text(_describe_build(parts))
        imports = os.path.join(scratch, "importcfg")
        listed = "".join(f"packagefile {package}={path}\n" for package, path in archives.items())
        Path(imports).write_bytes(os.fsencode(listed))
        unwanted = "build.go", "signal_alone.go" if "os/signal" in archives else "signal_shared.go"
        sources = sorted(str(one) for one in Path(CLIENT).glob("*.go") if one.name not in unwanted)
        compiler = [os.path.join(os.path.dirname(command[0]), "compile"), "-p", "shmprof"]
        compiler += ["-trimpath", f"{scratch}=>shmprof;{CLIENT}=>shmprof", "-importcfg", imports]
        compiler += ["-shared"] * (option_of(command, "-buildmode") == "pie")
        if status := call([*compiler, "-pack", "-o", str(client), *sources, str(build)]):
            return status
        shutil.copyfile(command[-1], main)
        _append_member(main, _object_in(client.read_bytes()))
        return call([*command[:-1], str(main)])


def _search(archives: dict[str, str]) -> tuple[dict[str, Part], bool]:
    """The parts by the names that the linker knows, and whether the runtime has our hooks."""
    parts, is_hooked = {}, False
    for package, path in archives.items():
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            is_hooked |= package in RUNTIMES and data.find(HOOKED) >= 0
            if part := find_part(data):
                parts[part.package] = package, part
    return dict(parts[package] for package in sorted(parts)), is_hooked


def _table(numbers: Iterable[int]) -> bytes:
    listed = list(numbers)
    return struct.pack(f"<{len(listed)}I", *listed)


def _encode_map(parts: list[Part]) -> bytes:
    uses = Counter(file.name for part in parts for file in part.files)
    files: list[SourceFile] = []
    labels: dict[bytes, int] = {}
    names: list[str] = []
    functions: list[int] = []
    lines: list[int] = []
    blocks: list[tuple[int, ...]] = []
    for number, part in enumerate(parts):
        rows = {file: len(files) + at for at, file in enumerate(_files_with_lines(part))}
        files += [_named_apart(part.files[file], part.package, uses) for file in rows]
        for one in part.functions:
            names.append(one.symbol)
            label = labels.setdefault(one.label, len(labels))
            row = NO_FILE if one.file is None else rows[one.file]
            functions += (number, label, row, one.line, len(one.blocks))
            for block, own in enumerate(one.lines, len(blocks)):
                lines += (value for line in own for value in (block, line))
            blocks += one.blocks
    code = {
        "packages": [part.package for part in parts],
        "labels": list(labels),
        "names": names,
        "functions": _table(functions),
        "blocks": _table(value for block in blocks for value in block),
        "lines": _table(lines),
    }
    return encode_map(files, code)


def _named_apart(file: SourceFile, package: str, uses: Counter[str]) -> SourceFile:
    """Two modules or checkouts can each have a file of one name, which reports must not join."""
    is_unique = not file.name or uses[file.name] == 1
    name = f"{package}/{os.path.basename(file.path)}".lstrip("/")
    return file if is_unique else file._replace(name=name)


def _files_with_lines(part: Part) -> list[int]:
    return sorted({one.file for one in part.functions if one.file is not None})


def _symbol_prefix(package: str) -> str:
    """Go escapes the dots in the last element of an import path, and all that is not plain."""
    unusual = rb'[^!-~]|[%"]|\.(?!.*/)'
    return re.sub(unusual, lambda one: b"%%%02x" % one[0][0], os.fsencode(package)).decode()


def _describe_build(named: dict[str, Part]) -> str:
    """The text that takes the place of the client's build.go."""
    parts = list(named.values())
    blocks = [[len(one.blocks) for one in part.functions] for part in parts]
    record = encode_record(_encode_map(parts), len(parts), sum(map(sum, blocks)))
    text = ["package client", 'import _ "unsafe"']
    text.append(f'var record = "{"".join(map(_ESCAPES.__getitem__, record))}"')
    for number, package in enumerate(named):
        text.append(f"//go:linkname counters{number} {_symbol_prefix(package)}.{ACCESSOR}")
        text.append(f"func counters{number}() ([]uint64, []uint32, uint32)")
    text.append("var packages = [...]countedPackage{")
    for number, (part, own) in enumerate(zip(parts, blocks, strict=True)):
        text.append(f"{{counters{number}, {part.padding}, []uint32{{{str(own)[1:-1]}}}}},")
    return "\n".join([*text, "}\n"])


def _object_in(archive: bytes) -> bytes:
    """
    The compiler's object, without its fingerprint. The linker takes several objects from one
    archive, as it does those of the assembler, but only one of them may have a fingerprint.
    """
    at = len(b"!<arch>\n")
    while at + _MEMBER.size <= len(archive):
        name, size = _MEMBER.unpack_from(archive, at)
        start, end = at + _MEMBER.size, at + _MEMBER.size + int(size)
        if name.rstrip() == b"_go_.o" and (magic := _OBJECT_MAGIC.search(archive, start, end)):
            rest = archive[magic.end() + _FINGERPRINT_SIZE : end]
            return archive[start : magic.end()] + bytes(_FINGERPRINT_SIZE) + rest
        at = end + end % 2
    raise unknown_go("its compiler writes objects of a kind that is not known")


def _append_member(archive: Path, member: bytes) -> None:
    head = f"{'shmprof.o':16}{0:<12}{0:<6}{0:<6}{644:<8}{len(member):<10}`\n".encode()
    with open(archive, "ab") as file:
        file.write(bytes(file.tell() % 2) + head + member + bytes(len(member) % 2))
