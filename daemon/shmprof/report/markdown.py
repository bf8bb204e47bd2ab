"""
A report as GitHub's Markdown, for a pull request or a job's summary.

All that comes from a user stands in code spans or blocks, where it cannot be markup, a link or a
mention. The failures and the totals come first, so that a report which is cut short keeps them.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

from shmprof.mapping.remarks import label_of
from shmprof.mapping.totals import Share
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable
from shmprof.report.diff import DiffReport, findings, span_text
from shmprof.report.report import Report
from shmprof.report.report_text import heading_lines, stock_lines

# A comment on GitHub holds 65,536 characters. This leaves room for a few of the user's own.
MOST_BYTES = 60_000
_MOST_CHARACTERS, _MOST_REMARKS, _MOST_SPANS, _MOST_NAMES = 600, 10, 20, 10
_INDENT = "    "


def as_markdown(
    report: Report,
    change: DiffReport | None,
    listing: Iterable[str] | None,
    closing: Iterable[str],
    failures: Sequence[ShmprofError],
) -> str:
    """
    A `listing` is laid out for a terminal, and stands in the place of the table of files. However
    much of it is cut, the `closing` lines follow.
    """
    if change:
        return _of_change(report, change, failures)
    if listing is None:
        return _of_files(report, failures)
    lines = _top(f"{report.total.lines} of the lines ran.", report, failures)
    rows, end = ([_INDENT + _short(line) for line in own] for own in (listing, closing))
    return _fit(lines, rows, end)


def _of_files(report: Report, failures: Sequence[ShmprofError]) -> str:
    """The files with the most lines that did not run come first."""
    width = len(report.columns)
    files = [file for file in report.files if file.summary.lines.found]
    files.sort(key=lambda file: file.summary.lines.hit - file.summary.lines.found)
    outcome = " ".join([f"{report.total.lines} of the lines ran.", *stock_lines(report)])
    lines = _top(outcome, report, failures)
    lines += _table_head(["File", *map(str.capitalize, report.columns)], width)
    lines.append(_row("**Total**", *map(_figure, report.total[:width])))
    rows = [_row(_code(file.name), *map(_figure, file.summary[:width])) for file in files]
    return _fit(lines, rows)


def _of_change(report: Report, change: DiffReport, failures: Sequence[ShmprofError]) -> str:
    diff, lines = change.diff, _top(change.outcome, report, failures)
    since = f"Changes since {_code(diff.revision)}, from the merge base {_code(diff.base[:12])}."
    lines += [f"{since} Of all the lines, {report.total.lines} ran.", ""]
    for reason, names in change.others():
        lines += [f"{reason}: {_some(list(map(_code, names)), _MOST_NAMES, 2000)}", ""]
    files = sorted(change.rows, key=lambda one: (-len(one.missed), not findings(one)))
    if files:
        lines += _table_head(["File", "Lines", "Branches", "To look at"], 2)
        lines.append(_row("**Total**", _figure(diff.lines), _figure(diff.branches), ""))
    rows = []
    for file in files:
        found = "<br>".join(
            f"{what}: {_some(list(map(span_text, spans)), _MOST_SPANS, 2000)}"
            for what, spans in findings(file)
        )
        name = _code(change.name_of(file.edit.path))
        rows.append(_row(name, _figure(file.lines), _figure(file.branches), found))
    return _fit(lines, rows)


def _top(outcome: str, report: Report, failures: Sequence[ShmprofError]) -> list[str]:
    remarks = report.heading.remarks
    said = [("loss", gap) for gap in remarks.gaps]
    said += sorted(
        ((label_of(one), one) for one in remarks.notes), key=lambda one: one[0] == "note"
    )
    paragraphs = [f"### Coverage{' failed' * bool(failures)}: {outcome.removesuffix('.')}"]
    paragraphs += [f"**Failed:** {_code(str(failure))}" for failure in failures]
    paragraphs += [f"**{kind.title()}:** {_code(text)}" for kind, text in said[:_MOST_REMARKS]]
    if len(said) > _MOST_REMARKS:
        paragraphs.append(f"`shmprof report` lists {len(said) - _MOST_REMARKS} more remarks.")
    paragraphs.append(_code(next(heading_lines(report.heading, lambda text, _: text))))
    return [line for paragraph in paragraphs for line in (paragraph, "")]


def _short(text: str) -> str:
    """Its end is kept, since that is a file's own name or an error's remedy."""
    text, half = printable(text), _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}…{text[-half:]}"


def _code(text: str) -> str:
    text = _short(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " * (text != text.strip("` "))
    return f"{fence}{pad}{text}{pad}{fence}"


def _some(items: list[str], most: int, most_bytes: int) -> str:
    shown = list(_within(items[:most], most_bytes))
    more = [f"{len(items) - len(shown)} more"] * (len(shown) < len(items))
    return ", ".join(shown + more)


def _figure(share: Share) -> str:
    return f"{share} ({share.hit}/{share.found})" if share.found else "-"


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _table_head(headings: Sequence[str], figures: int) -> list[str]:
    sides = ["--:" if 1 <= at <= figures else ":--" for at in range(len(headings))]
    return [_row(*headings), _row(*sides)]


def _within(lines: Iterable[str], room: int) -> Iterator[str]:
    for line in lines:
        if (room := room - len(line.encode()) - 1) < 0:
            return
        yield line


def _fit(top: list[str], rows: list[str], end: Sequence[str] = ()) -> str:
    lines = list(_within(top + rows, MOST_BYTES - 200 - len("\n".join(end).encode())))
    if left := len(top) + len(rows) - len(lines):
        lines += ["", f"{left} more rows do not fit here. `--json` and `--html` have them all.", ""]
    return "\n".join([*lines, *end]).rstrip("\n")
