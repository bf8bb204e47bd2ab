"""The terminal view of `shmprof report --diff`."""

from collections.abc import Iterator

from shmprof.mapping.remarks import some_of
from shmprof.protocol.text import printable
from shmprof.report.diff import DiffReport, findings, span_text
from shmprof.report.report_text import Paint, grade
from shmprof.report.table import table


def diff_lines(change: DiffReport, paint: Paint) -> Iterator[str]:
    yield printable(change.title)
    if files := change.rows:
        named = [(change.name_of(one.edit.path), one.lines, one.branches) for one in files]
        named.append(("TOTAL", change.diff.lines, change.diff.branches))
        rows = [
            [name, *(text for one in shares for text in (f"{one.hit}/{one.found}", str(one)))]
            for name, *shares in named
        ]
        headings = [f"FILE in {change.root}", "LINES", "", "BRANCHES", ""]
        top, *lines = table(headings, rows, right=range(1, len(headings)))
        yield top
        yield from (paint(line, grade(row[1])) for line, row in zip(lines, named, strict=True))
        yield ""
    for file in files:
        found = [(span, what) for what, spans in findings(file) for span in spans]
        for span, what in sorted(found, key=lambda one: one[0].start):
            yield printable(f"{change.name_of(file.edit.path)}:{span_text(span)}: {what}")
    for reason, names in change.others():
        yield printable(f"{reason}: {some_of(names)}")
    yield change.outcome
