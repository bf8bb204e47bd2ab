"""Whether a file could attach, and its counts be mapped to lines."""

import os
import re
import shlex
import stat
from collections.abc import Iterator

from shmprof.formats.gcov import notes
from shmprof.formats.gcov.gcov_tool import find_gcov
from shmprof.formats.llvm import llvm_cov
from shmprof.formats.llvm.profile import Profile
from shmprof.formats.remarks import some_of
from shmprof.profile.binary import COVERAGE_MAP, Binary, inspect_binary
from shmprof.profile.gcc_binary import gcov_marks
from shmprof.profile.snapshot_file import SNAPSHOT_MAGIC
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.region import REGION_MAGIC
from shmprof.toolchain.readiness import find_obstacle, is_instrumented
from shmprof.tools.doctor.findings import Finding, Verdict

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
        check = (
            "padded"
            if binary.has_library
            else "linked"
            if is_instrumented(binary)
            else "instrumented"
        )
        yield Finding.of(check, obstacle)
        return
    if not is_instrumented(binary):
        text = f"{binary.path} is linked with shmprof and has no counters of its own"
        yield Finding(
            Verdict.NOTE, "instrumented", text, "It attaches for instrumented libraries alone."
        )
        return
    yield Finding(Verdict.OK, "linked", f"{binary.path} is instrumented and linked with shmprof")
    if os.stat(binary.path).st_mode & (stat.S_ISUID | stat.S_ISGID):
        text = "it is set-user-ID or set-group-ID, and so ignores SHMPROF_SOCKET"
        yield Finding(Verdict.NOTE, "environment", text, "Call shmprof_attach() in it.")
    if binary.has_counters:
        yield _llvm_mapper(binary)
    if gcov_marks(binary):
        yield from _gcov_mapper(binary)


def _llvm_mapper(binary: Binary) -> Finding:
    if COVERAGE_MAP not in binary.sections:
        text = "it has no coverage map, as in a PGO build, so there are no line counts"
        remedy = "Export it as profdata. For lines, build with `shmprof cc --coverage`."
        return Finding(Verdict.NOTE, "llvm-cov", text, remedy)
    try:
        llvm_cov.export(binary, Profile.empty(), "-summary-only")
    except ShmprofError as error:
        return Finding.of("llvm-cov", error)
    text = f"{llvm_cov.find_llvm_cov(binary).path} maps its counts to lines"
    return Finding(Verdict.OK, "llvm-cov", text)


def _gcov_mapper(binary: Binary) -> Iterator[Finding]:
    """Start-up files can come from another GCC, and then the newest is the likeliest."""
    majors = [int(major) for major in re.findall(rb"GCC: \([^)]*\) (\d+)", binary.read(".comment"))]
    try:
        if majors:
            yield Finding(Verdict.OK, "gcov", f"{find_gcov(max(majors))} maps its counts to lines")
    except ShmprofError as error:
        yield Finding.of("gcov", error)
    recorded = re.findall(rb"(?<=\0)/[^\0]*\.gcda(?=\0)", binary.read(".rodata"))
    expected = (notes.beside_object(os.fsdecode(path)) for path in recorded)
    if missing := [path for path in expected if not os.path.exists(path)]:
        text = f"lines and calls need .gcno files that are missing: {some_of(missing, 2)}"
        yield Finding(Verdict.NOTE, "gcno", text, notes.REMEDY)
