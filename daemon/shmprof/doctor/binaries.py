"""Whether a file could attach, and its counts be mapped to lines."""

import os
import re
import shlex
import stat
from collections.abc import Iterator

from shmprof.doctor.findings import Finding, Verdict
from shmprof.doctor.threads import check_counters
from shmprof.elf.binary import Binary, inspect_binary
from shmprof.languages.table import LANGUAGES
from shmprof.mapping.remarks import some_of
from shmprof.profile.snapshot_file import SNAPSHOT_MAGIC
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.packed_map import SourceFile
from shmprof.protocol.region import REGION_MAGIC
from shmprof.toolchain.clients import has_c_api
from shmprof.toolchain.readiness import (
    find_cautions,
    find_obstacle,
    find_unknown_format,
    is_instrumented,
)
from shmprof.toolchain.versions import python_misfit

_PYTHON = re.compile(r"python[\d.]*t?")


def is_python(path: str) -> bool:
    return bool(_PYTHON.fullmatch(os.path.basename(os.path.realpath(path))))


def check_file(path: str) -> Iterator[Finding]:
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise ShmprofError(f"{path} is not a file", "Name a binary, or a process id.")
        with open(path, "rb") as file:
            first_line = file.readline(256)
    except OSError as error:
        raise ShmprofError(
            f"cannot read {path}: {error.strerror}", "Name a binary, or a process id."
        ) from error
    binary = inspect_binary(path)
    is_script = first_line.startswith(b"#!")
    if binary and (is_instrumented(binary) or not is_python(path)):
        yield from check_binary(binary)
    elif binary and (misfit := python_misfit(path)):
        yield Finding.of("toolchain", misfit)
    elif binary or path.endswith(".py") or (is_script and b"python" in first_line):
        command = shlex.join(["python3", path] if path.endswith(".py") else [path])
        yield Finding(
            Verdict.OK,
            "python",
            f"{path} is Python, which needs no build",
            f"Start it with `shmprof run --python -- {command}`.",
        )
    elif first_line.startswith((SNAPSHOT_MAGIC, REGION_MAGIC)):
        remedy = f"See them and their losses with `{shlex.join(['shmprof', 'show', path])}`."
        yield Finding(Verdict.NOTE, "binary", f"{path} holds counts", remedy)
    else:
        what = "a script" if is_script else "not a 64-bit ELF program"
        remedy = (
            "Name the program that it starts."
            if is_script
            else "Name a linked executable or library."
        )
        yield Finding(Verdict.PROBLEM, "binary", f"{path} is {what}", remedy)


def check_binary(binary: Binary) -> Iterator[Finding]:
    if obstacle := find_obstacle(binary):
        yield Finding.of(_failed_check(binary), obstacle)
        return
    if not is_instrumented(binary):
        text = f"{binary.path} is linked with shmprof and has no counters of its own"
        yield Finding(
            Verdict.NOTE, "instrumented", text, "It attaches for instrumented libraries alone."
        )
        return
    yield Finding(Verdict.OK, "linked", f"{binary.path} is instrumented and linked with shmprof")
    yield from (Finding.of("toolchain", one, Verdict.NOTE) for one in find_cautions(binary))
    if os.stat(binary.path).st_mode & (stat.S_ISUID | stat.S_ISGID):
        text = "it is set-user-ID or set-group-ID, and so ignores SHMPROF_SOCKET"
        remedy = "Remove that bit from its mode, and start it as the user that it needs to be."
        remedy = "Call shmprof_attach() in it." if has_c_api(binary) else remedy
        yield Finding(Verdict.NOTE, "environment", text, remedy)
    yield from check_counters(binary)
    yield from _check_maps(binary)


def _failed_check(binary: Binary) -> str:
    if binary.has_library:
        return "toolchain" if find_unknown_format(binary) else "padded"
    return "linked" if is_instrumented(binary) else "instrumented"


def _check_maps(binary: Binary) -> Iterator[Finding]:
    for entry in LANGUAGES.values():
        try:
            check = entry.load().examine(binary)
        except ShmprofError as error:
            yield Finding.of(entry.check, error)
            continue
        if check and check.remark:
            yield Finding.of(check.name or entry.check, check.remark, Verdict.NOTE)
        if check and check.files:
            yield _describe_map(entry.check, check.files)


def _describe_map(name: str, files: list[SourceFile]) -> Finding:
    if edited := [file.path for file in files if file.is_edited]:
        text = f"{some_of(edited, 2)} changed between the compilation and the link"
        return Finding(Verdict.NOTE, name, text, "Build again, so that reports can show the text.")
    if any(file.digest for file in files):
        text = f"its map of {len(files)} source files travels with its counts"
        return Finding(Verdict.OK, name, text)
    text = "it carries no map, so its counts give lines only while the build's files are at hand"
    return Finding(Verdict.OK, name, text, "`shmprof cc` and `shmprof cargo` add one.")
