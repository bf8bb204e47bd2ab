"""The terminal views of `shmprof report`."""

from collections.abc import Callable, Iterator, Sequence

from shmprof.formats.remarks import some_of
from shmprof.formats.totals import Share, Summary
from shmprof.protocol.text import printable
from shmprof.report.coverage import Coverage, Function, Heading
from shmprof.report.table import table
from shmprof.report.times import period

Paint = Callable[[str, str], str]


def grade(share: Share) -> str:
    if share.percent is None:
        return ""
    return "green" if share.percent >= 90 else "yellow" if share.percent >= 50 else "red"


def heading_lines(heading: Heading, paint: Paint) -> Iterator[str]:
    what = "A window of" if heading.is_window else "Observed for"
    yield printable(f"{what} {period(*heading.period)}: {some_of(heading.sources)}")
    yield from (paint(f"loss: {printable(gap)}", "red") for gap in heading.remarks.gaps)
    yield from (paint(f"note: {printable(note)}", "yellow") for note in heading.remarks.notes)


def file_lines(coverage: Coverage, paint: Paint) -> Iterator[str]:
    def cells(summary: Summary, unknown: int) -> list[str]:
        shares = [text for one in summary for text in (f"{one.hit}/{one.found}", str(one))]
        return shares + [str(unknown)] * bool(coverage.unknown_lines)

    named = [(file.name, file.summary, len(file.counts.unknown)) for file in coverage.files]
    named = [row for row in named if row[1].lines.found or row[2]]
    named.append(("TOTAL", coverage.total, coverage.unknown_lines))
    headings = [f"FILE in {coverage.root}", "LINES", "", "FUNCTIONS", "", "BRANCHES", ""]
    headings += ["UNKNOWN"] * bool(coverage.unknown_lines)
    rows = [[name, *cells(summary, unknown)] for name, summary, unknown in named]
    top, *lines = table(headings, rows, right=range(1, len(headings)))
    yield top
    for line, (_, summary, _) in zip(lines, named, strict=True):
        yield paint(line, grade(summary.lines))


def function_lines(functions: Sequence[Function]) -> Iterator[str]:
    rows = [[one.calls_text, f"{one.file.name}:{one.line}", one.name] for one in functions]
    yield from table(["CALLS", "WHERE", "FUNCTION"], rows, right={0}) if rows else []


def never_run_lines(functions: Sequence[Function], coverage: Coverage) -> Iterator[str]:
    rows = [
        [f"{one.file.name}:{one.line}", one.name + "  (unless before the attach)" * one.is_unknown]
        for one in functions
    ]
    yield from table([f"WHERE in {coverage.root}", "FUNCTION"], rows) if rows else []
    yield f"{len(functions)} of {coverage.total.functions.found} functions never ran."
