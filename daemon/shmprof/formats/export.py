"""A snapshot in one of the standard formats. Each imports what only it needs, to start sooner."""

from collections.abc import Sequence

from shmprof.formats.families import by_family
from shmprof.formats.lines import Lines, PathRules, encode_lcov
from shmprof.formats.llvm.export import export_profdata
from shmprof.formats.remarks import Remarks, some_of, title_of, unknown_format, unreadable
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError

_NOTHING = ShmprofError(
    "there are no counts for this format", "`shmprof show` lists what there is."
)


def _native_part(snapshot: Snapshot, kind: str) -> tuple[Snapshot, Remarks]:
    """The series that the format `kind` is made for."""
    remarks = Remarks.of(snapshot)
    own, others = None, []
    for family, part in by_family(snapshot):
        if family is None:
            others.append(unreadable(part.series[0], unknown_format(part.series[0].layout)))
            remarks.gaps.append(f"left out: {others[-1]}")
        elif family.native == kind:
            own = part
        else:
            titles = some_of(sorted({title_of(series) for series in part.series}))
            cause = f"{kind} cannot hold the {family.title} counters of {titles}"
            others.append(ShmprofError(cause, f"Export those with --format {family.native}."))
            if family.export_lines:  # nobody looks for named counters in a profile
                remarks.notes.append(str(others[-1]))
    if own is None:
        raise others[0] if others else _NOTHING
    return own, remarks


def to_profdata(snapshot: Snapshot, binaries: Sequence[str] = ()) -> tuple[memoryview, Remarks]:
    """Needs no binary, except to repair the functions that were running at a fork."""
    part, remarks = _native_part(snapshot, "profdata")
    return export_profdata(part, binaries, remarks), remarks


def to_gcda(
    snapshot: Snapshot, binaries: Sequence[str] = (), rules: PathRules | None = None
) -> tuple[dict[str, bytes], Remarks]:
    """The files by their paths, which the rules apply to."""
    from shmprof.formats.gcov.export import export_gcda

    part, remarks = _native_part(snapshot, "gcda")
    files: dict[str, bytes] = {}
    for path, data in (rules or PathRules()).select(export_gcda(part, binaries, remarks)):
        if files.setdefault(path, data) is not data:
            raise ShmprofError(f"two files would be {path}", "Change --path-map.")
    return files, remarks


def to_coveragepy(snapshot: Snapshot, rules: PathRules | None = None) -> tuple[bytes, Remarks]:
    """The data file that coverage.py calls .coverage."""
    from shmprof.formats.python.export import export_coveragepy

    part, remarks = _native_part(snapshot, "coveragepy")
    return export_coveragepy(part, rules or PathRules(), remarks), remarks


def to_prometheus(snapshot: Snapshot) -> tuple[bytes, Remarks]:
    """The named counters and histograms."""
    from shmprof.formats.metrics.module import list_metrics
    from shmprof.formats.metrics.prometheus import encode_prometheus

    remarks = Remarks.of(snapshot)
    if not (metrics := list_metrics(snapshot, remarks)):
        raise ShmprofError(
            "there are no named counters",
            "Make them with shmprof.client.Counter, or in C with shmprof_counter_open.",
        )
    return encode_prometheus(metrics, remarks), remarks


def _recorded_lines(
    snapshot: Snapshot, binaries: Sequence[str], rules: PathRules, remarks: Remarks
) -> Lines:
    found, failures = [], []
    for family, part in by_family(snapshot):
        try:
            if family is None:
                raise unreadable(part.series[0], unknown_format(part.series[0].layout))
            if family.export_lines and (own := family.export_lines(part, binaries, rules, remarks)):
                found.append(own)
        except ShmprofError as error:
            failures.append(error)
    if not found:
        raise failures[0] if failures else _NOTHING
    remarks.gaps += [f"left out: {failure}" for failure in failures]
    for one in found[1:]:
        for path, counts in one.items():
            found[0].file(path).add(counts)
    return found[0]


def to_lines(
    snapshot: Snapshot, binaries: Sequence[str] = (), rules: PathRules | None = None
) -> tuple[Lines, Remarks]:
    """A family that cannot be mapped to lines is left out, unless all are like that."""
    remarks, rules, lines = Remarks.of(snapshot), rules or PathRules(), Lines()
    for path, counts in rules.select(_recorded_lines(snapshot, binaries, rules, remarks)):
        if lines.setdefault(path, counts) is not counts:
            lines[path].add(counts)
    if wrapped := [path for path, file in lines.items() if file.wrapped]:
        remarks.notes.append(
            f"{sum(lines[path].wrapped for path in wrapped)} counts in functions that were running "
            f"came out below zero, and are given as 0: {some_of(wrapped)}"
        )
    return lines, remarks


def to_lcov(
    snapshot: Snapshot, binaries: Sequence[str] = (), rules: PathRules | None = None
) -> tuple[bytes, Remarks]:
    lines, remarks = to_lines(snapshot, binaries, rules)
    return encode_lcov(lines), remarks


def to_cobertura(
    snapshot: Snapshot, binaries: Sequence[str] = (), rules: PathRules | None = None
) -> tuple[bytes, Remarks]:
    from shmprof.formats.cobertura import encode_cobertura

    lines, remarks = to_lines(snapshot, binaries, rules)
    return encode_cobertura(lines, snapshot.taken_at), remarks
