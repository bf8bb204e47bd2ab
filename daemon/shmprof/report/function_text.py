"""The terminal views of `shmprof report` that list functions."""

from collections.abc import Iterator, Sequence

from shmprof.report.last_run import PRECISION, last_run_fields, last_run_text
from shmprof.report.report import Function, Report
from shmprof.report.table import table
from shmprof.system.times import moment, period


def _cells(one: Function) -> list[str]:
    return [last_run_text(**last_run_fields(one.last_run)), f"{one.file.name}:{one.line}", one.name]


def function_lines(functions: Sequence[Function]) -> Iterator[str]:
    if rows := [[one.calls_text, *_cells(one)] for one in functions]:
        yield from table(["CALLS", "LAST RUN", "WHERE", "FUNCTION"], rows, right={0})


def never_run_lines(functions: Sequence[Function], report: Report) -> Iterator[str]:
    rows = [[str(one.lines), *_cells(one)] for one in functions]
    for row, one in zip(rows, functions, strict=True):
        row[-1] += "  (unless before the attach)" * (one.is_unknown and not one.last_run)
    columns = ["LINES", "LAST RUN", f"WHERE in {report.root}", "FUNCTION"]
    yield from [*table(columns, rows, right={0}), ""] if rows else []


def closing_lines(functions: Sequence[Function], report: Report) -> Iterator[str]:
    """What a list of functions that never ran is worth."""
    watch = report.watch
    assert watch
    hosts = f", on {watch.hosts} host{'s' * (watch.hosts > 1)}" * bool(watch.hosts)
    yield f"The code was watched for {period(watch.start, watch.end)}{hosts}."
    yield from [PRECISION] * (watch.since is not None)
    yield from ["The losses above could hide a run."] * bool(report.heading.remarks.gaps)
    verdict = "never ran" if watch.since is None else f"have not run since {moment(watch.since)}"
    lines = sum(one.lines for one in functions)
    size = f", with {lines} line{'s' * (lines != 1)} of code" * bool(functions)
    undecided = f" Of {len(report.undecided)} more it is unknown." * bool(report.undecided)
    share = f"{len(functions)} of {report.total.functions.found} functions"
    yield f"{share} {verdict}{size}.{undecided}"
