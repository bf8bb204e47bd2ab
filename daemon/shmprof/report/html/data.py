"""
What the pages are drawn from, as JSON. The static report and the live page have the same.

A large program has a million rows, so a table of numbers is one flat list, which a kernel writes.
The script takes all strings as text.
"""

import json
import os
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from shmprof.analysis.changed_lines import ChangedFile
from shmprof.analysis.line_windows import LineWindows
from shmprof.mapping.arms import FALSE, TRUE, look_up_arms
from shmprof.mapping.coverage import FileCoverage, Function, Rows
from shmprof.mapping.demangling import demangle
from shmprof.mapping.identity import definitions
from shmprof.mapping.kernels import format_rows
from shmprof.mapping.remarks import label_of, some_of
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable
from shmprof.report.diff import DiffReport, findings
from shmprof.report.html.shell import page_of
from shmprof.report.html.text import decoder_for, is_plain, shown_text
from shmprof.report.report import File, Heading
from shmprof.system.times import period

Fields = dict[str, Any]

# In the place of a function's calls.
_RAN, _UNKNOWN = -1, -2
_dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode(fields: Mapping[str, Any]) -> bytes:
    """A value that is bytes is JSON already."""
    pairs = (
        b'"%s":%s' % (key.encode(), value if isinstance(value, bytes) else _dumps(value).encode())
        for key, value in fields.items()
    )
    return b"{%s}" % b",".join(pairs)


def encode_list(items: Iterable[bytes]) -> bytes:
    return b"[%s]" % b",".join(items)


def flat(rows: Rows) -> bytes:
    return b"[%s]" % format_rows(b"", rows)[:-1].replace(b"\n", b",") if len(rows) else b"[]"


def heading_fields(heading: Heading, root: str, failures: Sequence[ShmprofError] = ()) -> Fields:
    """Files from all over a machine have no project's name, so they go by their processes."""
    names = dict.fromkeys(source.partition("{")[0] for source in heading.sources)
    remarks = [("failed", str(one)) for one in failures]
    remarks += [("loss", gap) for gap in heading.remarks.gaps]
    remarks += [(label_of(note), note) for note in heading.remarks.notes]
    what = "A window of" if heading.is_window else "Observed for"
    return {
        "project": printable(os.path.basename(root) or some_of(names, 3)),
        "period": printable(f"{what} {period(*heading.period)}: {some_of(heading.sources, 10)}"),
        "isWindow": heading.is_window,
        "remarks": [(kind, printable(text)) for kind, text in remarks],
    }


def entry_fields(file: File) -> Fields:
    """A file as a list has it."""
    return {
        "name": printable(file.name),
        "page": page_of(file.name),
        "totals": file.summary,
        "unknownLines": len(file.counts.unknown),
    }


def function_rows(file: FileCoverage, only: Container[tuple[int, str]] | None = None) -> bytes:
    """
    One for each function that the totals count, or with `only`, for those with these lines and
    names. It has the name, the line to link to, the first and last lines of code, the calls and
    the stamp of the last run. A template's also has the name and the calls of each instance.
    """

    def figure(calls: int, has_run: bool, line: int) -> int:
        if has_run:
            return calls if calls and file.is_counted else _RAN
        return _UNKNOWN if line in file.unknown else 0

    def together(copies: Sequence[Function]) -> int:
        calls, has_run = sum(one.calls for one in copies), any(one.has_run for one in copies)
        return figure(calls, has_run, copies[0].line)

    rows: list[Sequence[object]] = []
    for group in definitions(file.function_rows):
        line, symbol, last_line, calls, has_run, stamp, head = group[0]
        if only is not None and not any((line, demangle(one.symbol)) in only for one in group):
            continue
        name = printable(demangle(symbol))
        if len(group) == 1:
            rows.append((name, head or line, line, last_line, figure(calls, has_run, line), stamp))
            continue
        copies: dict[str, list[Function]] = {}
        for one in group:  # each file that includes a header has a copy of its static functions
            copies.setdefault(printable(demangle(one.symbol)), []).append(one)
        instances = [(own, together(copies[own])) for own in sorted(copies)]
        stamp = max(one.last_run for one in group)
        row = (min(copies), head or line, line, last_line, together(group), stamp)
        rows.append((*row, instances) if len(instances) > 1 else row)
    return _dumps(rows).encode()


def text_fields(file: FileCoverage) -> Fields:
    data, problem = shown_text(file)
    text = None if data is None else data.decode() if is_plain(data) else decoder_for(data)(data)
    return {"text": text, "problem": printable(problem)}


def count_fields(file: FileCoverage) -> Fields:
    return {
        "isCounted": file.is_counted,
        "lines": flat(file.line_rows),
        "unknown": sorted(file.unknown),
        "branches": flat(_named_branches(file)),
        "conditions": flat(file.condition_rows),
    }


def _named_branches(file: FileCoverage) -> Rows:
    """Each has its line, its count, and its arm's kind and numbers, or else zeros."""
    rows = file.branch_rows
    named = np.column_stack([rows[:, 0], rows[:, 3], look_up_arms(rows, file.arm_rows)])
    if (data := shown_text(file)[0]) and len(named) and not is_plain(data):
        decode, texts = decoder_for(data), data.splitlines()
        unusual = [line for line, text in enumerate(texts, 1) if not is_plain(text)]
        has_columns = np.isin(named[:, 0], unusual) & np.isin(named[:, 2], (TRUE, FALSE))
        for at in np.flatnonzero(has_columns).tolist():
            text, columns = texts[named[at, 0] - 1], named[at, 3:].tolist()
            named[at, 3:] = [own and _length(decode(text[: own - 1])) + 1 for own in columns]
    return named


def _length(text: str) -> int:
    """As a script counts it."""
    return len(text.encode("utf-16-le")) // 2


def window_fields(windows: LineWindows | None) -> Fields:
    names, groups, lines = windows or LineWindows([], [], {})
    return {"names": [name and printable(name) for name in names], "groups": groups, "lines": lines}


def changed_fields(change: DiffReport, file: ChangedFile) -> Fields:
    return {
        "name": printable(change.name_of(file.edit.path)),
        "totals": [file.lines, file.branches],
        "findings": [
            (what, [(span.start, span[-1]) for span in spans]) for what, spans in findings(file)
        ],
    }


def change_fields(change: DiffReport, pages: Mapping[str, str]) -> Fields:
    """`pages` has the page of each path in the report."""
    files = [
        changed_fields(change, file)
        | {
            "page": pages.get(change.places.get(file.edit.path, "")),
            "line": min(file.edit.lines, default=1),
        }
        for file in change.rows
    ]
    return {
        "title": printable(change.title),
        "outcome": change.outcome,
        "totals": [change.diff.lines, change.diff.branches],
        "files": files,
        "others": [(reason, list(map(printable, names))) for reason, names in change.others()],
    }
