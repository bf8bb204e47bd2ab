"""The comments by which lcov and gcovr leave lines and branches out."""

import re

from shmprof.mapping.coverage import FileCoverage

_MARKER = re.compile(rb"\b(?:LCOV|GCOVR?)_EXCL_(BR_)?(LINE|START|STOP|FUNCTION)\b")


def apply_markers(file: FileCoverage, text: bytes) -> tuple[FileCoverage, list[int]]:
    """
    A section ends before the line of its STOP. One that has no STOP excludes nothing, and the line
    of each such START is returned.
    """
    if b"_EXCL_" not in text:
        return file, []
    excluded: dict[bytes, list[int]] = {b"": [], b"BR_": []}
    starts: dict[bytes, int] = {}
    ends = {one.line: one.last_line for one in file.function_rows}
    lines = text.splitlines()
    for number, line in enumerate(lines, 1):
        for what, how in _MARKER.findall(line) if b"_EXCL_" in line else ():
            if how == b"START":
                starts.setdefault(what, number)
            elif how == b"STOP":
                excluded[what] += range(starts.pop(what, number), number)
            elif how == b"LINE":
                excluded[what].append(number)
            elif last := ends.get(number) or ends.get(number + 1):  # LLVM's starts at its brace
                excluded[what] += range(number, min(last, len(lines)) + 1)
    return file.without(excluded[b""], excluded[b"BR_"]), sorted(starts.values())
