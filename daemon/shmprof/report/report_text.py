"""The terminal views of `shmprof report`."""

from collections.abc import Callable, Iterator

from shmprof.mapping.remarks import label_of, some_of
from shmprof.mapping.totals import Share, Summary
from shmprof.protocol.text import printable
from shmprof.report.report import Heading, Report
from shmprof.report.table import table
from shmprof.system.times import period

Paint = Callable[[str, str], str]


def grade(share: Share) -> str:
    if share.percent is None:
        return ""
    return "green" if share.percent >= 90 else "yellow" if share.percent >= 50 else "red"


def heading_lines(heading: Heading, paint: Paint) -> Iterator[str]:
    what = "A window of" if heading.is_window else "Observed for"
    yield printable(f"{what} {period(*heading.period)}: {some_of(heading.sources)}")
    yield from (paint(f"loss: {printable(gap)}", "red") for gap in heading.remarks.gaps)
    for note in heading.remarks.notes:
        yield paint(f"{label_of(note)}: {printable(note)}", "yellow")


def file_lines(report: Report, paint: Paint) -> Iterator[str]:
    def cells(summary: Summary, unknown: int) -> list[str]:
        shares = [
            text
            for one in summary[: len(report.columns)]
            for text in (f"{one.hit}/{one.found}", str(one))
        ]
        return shares + [str(unknown)] * bool(report.unknown_lines)

    named = [(file.name, file.summary, len(file.counts.unknown)) for file in report.files]
    named = [row for row in named if row[1].lines.found or row[2]]
    named.append(("TOTAL", report.total, report.unknown_lines))
    headings = [
        f"FILE in {report.root}",
        *(text for one in report.columns for text in (one.upper(), "")),
    ]
    headings += ["UNKNOWN"] * bool(report.unknown_lines)
    rows = [[name, *cells(summary, unknown)] for name, summary, unknown in named]
    top, *lines = table(headings, rows, right=range(1, len(headings)))
    yield top
    for line, (_, summary, _) in zip(lines, named, strict=True):
        yield paint(line, grade(summary.lines))
    yield from stock_lines(report)


def stock_lines(report: Report) -> Iterator[str]:
    for total in report.stock_totals.values():
        yield f"The total as {total.tool} counts it is {total.text}."
