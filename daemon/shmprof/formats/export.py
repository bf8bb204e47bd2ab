"""A snapshot in one of the standard formats. Each imports what only it needs, to start sooner."""

from collections.abc import Sequence

from shmprof.languages.base import Exported
from shmprof.languages.notes import remarks_on
from shmprof.languages.table import by_language, export_formats
from shmprof.mapping.coverage import Coverage
from shmprof.mapping.finder import Finder
from shmprof.mapping.remarks import (
    LeftOut,
    Remarks,
    nothing_to_export,
    some_of,
    title_of,
    unknown_format,
    unreadable,
)
from shmprof.mapping.rules import PathRules
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.errors import ShmprofError

__all__ = [
    "to_cobertura",
    "to_coveragepy",
    "to_coverprofile",
    "to_format",
    "to_gcda",
    "to_lcov",
    "to_lines",
    "to_profdata",
    "to_prometheus",
]


def to_format(
    snapshot: Snapshot,
    kind: str,
    binaries: Sequence[str] = (),
    rules: PathRules | None = None,
    *,
    seek_races: bool = False,
) -> tuple[Exported, Remarks]:
    """In any format that `shmprof export` takes. One of several files gives them by their paths."""
    if kind not in (known := export_formats()):
        raise ShmprofError(f"there is no format called {kind}", f"Name one of {', '.join(known)}.")
    if kind == "prometheus":
        return to_prometheus(snapshot)
    if kind in ("lcov", "cobertura"):
        return (to_lcov if kind == "lcov" else to_cobertura)(snapshot, binaries, rules)
    rules = rules or PathRules()
    recorded, remarks = _native(snapshot, kind, Finder(binaries), rules, seek_races)
    if not isinstance(recorded, dict):
        return recorded, remarks
    files: dict[str, bytes] = {}
    for path, data in rules.select(recorded, remarks):
        if files.setdefault(path, data) is not data:
            raise ShmprofError(f"two files would be {path}", "Change --path-map.")
    return files, remarks


def _native(
    snapshot: Snapshot, kind: str, finder: Finder, rules: PathRules, seek_races: bool
) -> tuple[Exported, Remarks]:
    """The series that the format `kind` is made for, as their language writes them."""
    remarks = remarks_on(snapshot)
    own, others = None, []
    for entry, language in by_language(snapshot, finder):
        series = language.snapshot.series
        if entry is None:
            others.append(unreadable(series[0], unknown_format(series[0].layout)))
            remarks.gaps.append(LeftOut(others[-1]))
        elif entry.native == kind:
            own = language
        else:
            titles = some_of(sorted(set(map(title_of, series))))
            cause = f"{kind} cannot hold the {language.title} counters of {titles}"
            others.append(
                ShmprofError(cause, f"Export those with --format {entry.native or 'lcov'}.")
            )
            if entry.counts_code:  # nobody looks for named counters in a profile
                remarks.notes.append(str(others[-1]))
    if own is None:
        raise others[0] if others else nothing_to_export()
    return own.export(rules, remarks, seek_races), remarks


def to_profdata(
    snapshot: Snapshot, binaries: Sequence[str] = (), *, seek_races: bool = False
) -> tuple[memoryview, Remarks]:
    """With `seek_races` it looks for proof that threads have raced on plain counters."""
    data, remarks = to_format(snapshot, "profdata", binaries, seek_races=seek_races)
    assert isinstance(data, memoryview)
    return data, remarks


def to_gcda(
    snapshot: Snapshot, binaries: Sequence[str] = (), rules: PathRules | None = None
) -> tuple[dict[str, bytes], Remarks]:
    """The files by their paths, which the rules apply to."""
    files, remarks = to_format(snapshot, "gcda", binaries, rules)
    assert isinstance(files, dict)
    return files, remarks


def to_coveragepy(snapshot: Snapshot, rules: PathRules | None = None) -> tuple[bytes, Remarks]:
    """The data file that coverage.py calls .coverage."""
    data, remarks = to_format(snapshot, "coveragepy", rules=rules)
    assert isinstance(data, bytes)
    return data, remarks


def to_coverprofile(snapshot: Snapshot, rules: PathRules | None = None) -> tuple[bytes, Remarks]:
    """The text that `go test -coverprofile` writes, and `go tool cover` reads."""
    data, remarks = to_format(snapshot, "coverprofile", rules=rules)
    assert isinstance(data, bytes)
    return data, remarks


def to_prometheus(snapshot: Snapshot) -> tuple[bytes, Remarks]:
    """The named counters and histograms."""
    from shmprof.formats.functions import list_metrics
    from shmprof.formats.prometheus import encode_prometheus

    remarks = remarks_on(snapshot)
    if not (metrics := list_metrics(snapshot, remarks)):
        raise ShmprofError(
            "there are no named counters",
            "Make them with shmprof.client.Counter, or in C with shmprof_counter_open.",
        )
    return encode_prometheus(metrics, remarks), remarks


def to_lines(
    snapshot: Snapshot, binaries: Sequence[str] = (), rules: PathRules | None = None
) -> tuple[Coverage, Remarks]:
    """A build that cannot be mapped to lines is left out, unless all are like that."""
    from shmprof.formats.coverage import read_coverage

    reading = read_coverage(snapshot, Finder(binaries), rules or PathRules())
    return reading.coverage, reading.remarks


def to_lcov(
    snapshot: Snapshot, binaries: Sequence[str] = (), rules: PathRules | None = None
) -> tuple[bytes, Remarks]:
    from shmprof.formats.lcov import encode_lcov

    coverage, remarks = to_lines(snapshot, binaries, rules)
    return encode_lcov(coverage), remarks


def to_cobertura(
    snapshot: Snapshot, binaries: Sequence[str] = (), rules: PathRules | None = None
) -> tuple[bytes, Remarks]:
    from shmprof.formats.cobertura import encode_cobertura

    coverage, remarks = to_lines(snapshot, binaries, rules)
    return encode_cobertura(coverage, snapshot.taken_at), remarks
