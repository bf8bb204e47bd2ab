"""Counts by line, from the gcov that belongs to the compiler."""

import functools
import glob
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shmprof.formats.lines import Lines
from shmprof.profile.progress import tracked
from shmprof.protocol.errors import ShmprofError

_FILES_A_CALL = 50
_OTHER_MINOR_VERSION = 3  # its exit status, after doing the work all the same


class Input(NamedTuple):
    """`counted` are the functions with any count. gcov gives none for an endless loop."""

    gcno: str
    gcda: bytes
    counted: set[str]


def find_gcov(major: int) -> str:
    """What $GCOV names, if that is for this GCC, or else one from PATH."""
    chosen = os.environ.get("GCOV")
    if chosen and shutil.which(chosen) is None:
        raise ShmprofError(f"GCOV names {chosen}, which cannot be run", "Correct or unset it.")
    paths = [chosen] if chosen else []
    for name in (f"gcov-{major}", "gcov", f"*-gcov-{major}", "*-gcov"):
        for directory in filter(None, os.get_exec_path()):
            paths += sorted(glob.glob(os.path.join(glob.escape(directory), name)))
    for path in paths:
        if _version_of(path) == major:
            return os.path.abspath(shutil.which(path) or path)
    raise ShmprofError(
        f"counters from GCC {major} need gcov {major}, and PATH has none",
        "It comes with that compiler. Set GCOV to it.",
    )


@functools.cache
def _version_of(path: str) -> int:
    try:
        answer = subprocess.run([path, "--version"], capture_output=True, check=False).stdout
    except OSError:
        return 0
    found = re.match(rb"[^\n]*\) (\d+)\.\d", answer)
    return int(found[1]) if found else 0


def add_lines(gcov: str, files: Sequence[Input], into: Lines) -> None:
    for first in tracked(range(0, len(files), _FILES_A_CALL), "Running gcov"):
        with tempfile.TemporaryDirectory(prefix="shmprof-") as directory:
            names = []
            batch = files[first : first + _FILES_A_CALL]
            for number, (gcno, gcda, _) in enumerate(batch):
                names.append(f"{number}.gcda")
                Path(directory, f"{number}.gcno").symlink_to(os.path.realpath(gcno))
                Path(directory, names[-1]).write_bytes(gcda)
            command = [gcov, "--json-format", "--stdout", "--branch-probabilities", *names]
            result = subprocess.run(command, cwd=directory, capture_output=True, check=False)
        reports = [line for line in result.stdout.split(b"\n") if line.startswith(b"{")]
        if result.returncode not in (0, _OTHER_MINOR_VERSION) or len(reports) != len(names):
            said = result.stderr.decode(errors="replace").strip()[-500:]
            raise ShmprofError(
                f"{gcov} failed: {said}", "Set GCOV to the gcov of the compiler that was used."
            )
        for report, one in zip(reports, batch, strict=True):
            _add_report(json.loads(os.fsdecode(report), strict=False), one.counted, into)


def _add_report(report: dict[str, Any], counted: set[str], into: Lines) -> None:
    """Each instance of a template has its lines listed again."""
    for source in report["files"]:
        path = os.path.join(report.get("current_working_directory", ""), source["file"])
        file = into.file(os.path.normpath(path))
        for function in source["functions"]:
            count = file.checked(function["execution_count"])
            file.functions[function["start_line"], function["name"]] += count
            if not count and function["name"] in counted:
                file.running.add((function["start_line"], function["name"]))
        for line in source["lines"]:
            file.lines[line["line_number"]] += file.checked(line["count"])
            for number, branch in enumerate(line["branches"]):
                file.branches[line["line_number"], 0, number] += file.checked(branch["count"])
