"""A snapshot in one of the standard formats."""

from collections.abc import Sequence

from shmprof.formats.lines import PathRules, encode_lcov
from shmprof.formats.llvm.export import export_lines, export_profdata
from shmprof.formats.remarks import Remarks, some_of
from shmprof.profile.snapshot import Snapshot


def to_profdata(snapshot: Snapshot, binaries: Sequence[str] = ()) -> tuple[memoryview, Remarks]:
    """Needs no binary, except to repair the functions that were running at a fork."""
    remarks = Remarks(gaps=[str(loss) for loss in snapshot.losses])
    return export_profdata(snapshot, binaries, remarks), remarks


def to_lcov(
    snapshot: Snapshot, binaries: Sequence[str] = (), rules: PathRules | None = None
) -> tuple[bytes, Remarks]:
    remarks = Remarks(gaps=[str(loss) for loss in snapshot.losses])
    lines = (rules or PathRules()).apply(export_lines(snapshot, binaries, remarks))
    if wrapped := [path for path, file in lines.items() if file.wrapped]:
        remarks.notes.append(
            f"{sum(lines[path].wrapped for path in wrapped)} counts in functions that were running "
            f"came out below zero, and are given as 0: {some_of(wrapped)}"
        )
    return encode_lcov(lines), remarks
