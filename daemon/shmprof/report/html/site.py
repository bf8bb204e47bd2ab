"""
The static report. Its pages need no server and no network, and run no script but their own.

A file's page is named after its path in the project, so a link to it holds from one build to the
next. Pages of files that the report no longer has are removed. A directory is refused if its
index.html, shmprof.js or shmprof.css is not from a report.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shmprof.analysis.line_windows import LineWindows
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable
from shmprof.report.diff import DiffReport
from shmprof.report.html import data, shell
from shmprof.report.report import Function, Report
from shmprof.system.output import write_tree
from shmprof.system.progress import tracked

_INDEX = "index.html"
# What only the first page of a report from before there was a mark has.
_OLD_MARK = b"style-src 'self' file:; script-src 'self' file:; img-src data:"
_START_SIZE = 512


class Listing(NamedTuple):
    """Functions to list in the place of all, with what to say below them."""

    title: str
    functions: Sequence[Function]
    closing: Sequence[str]


@dataclass(frozen=True)
class Site:
    """`windows` is None unless the counts came with windows."""

    report: Report
    listing: Listing | None = None
    change: DiffReport | None = None
    windows: Mapping[str, LineWindows] | None = None
    failures: Sequence[ShmprofError] = ()

    def write(self, directory: str) -> str:
        """Returns the path of its first page."""
        _check_place(directory)
        write_tree(directory, self._contents())
        pages = {shell.page_of(file.name) for file in self.report.files}
        for name in set(filter(shell.is_page, os.listdir(directory))) - pages:
            with contextlib.suppress(OSError):  # it is from an earlier report
                os.unlink(os.path.join(directory, name))
        return os.path.join(directory, _INDEX)

    def _contents(self) -> Iterator[tuple[str, bytes]]:
        """Each file with its name, one at a time, since together they can exceed the memory."""
        report, change, listing = self.report, self.change, self.listing
        heading = data.heading_fields(report.heading, report.root, self.failures)
        hottest = max(int(file.counts.line_rows[:, 1].max(initial=0)) for file in report.files)
        shared = {"heading": data.encode(heading), "hottest": hottest}
        edited = change.by_place() if change else {}
        listed: defaultdict[str, set[tuple[int, str]]] = defaultdict(set)
        for one in listing.functions if listing else ():
            listed[one.file.path].add((one.line, one.name))

        yield from shell.assets().items()
        entries, pages = [], {}
        for file in tracked(report.files, "Writing pages"):
            entry = data.entry_fields(file)
            entry["functions"] = data.function_rows(file.counts)
            fields = entry | data.text_fields(file.counts) | data.count_fields(file.counts)
            if change and fields["text"] and (changed := edited.get(file.path)):
                about = {"title": printable(change.title), "lines": list(changed.edit.lines)}
                fields["change"] = data.changed_fields(change, changed) | about
            if self.windows is not None:
                fields["windows"] = data.window_fields(self.windows.get(file.path))
            pages[file.path] = entry["page"]
            own = data.encode(shared | {"file": data.encode(fields)})
            yield entry["page"], shell.page(entry["name"], own)
            if listing:
                entry["functions"] = data.function_rows(file.counts, listed[file.path])
            entries.append(data.encode(entry))
        index = {
            "files": data.encode_list(entries),
            "listing": listing and {"title": listing.title, "closing": listing.closing},
            "change": change and data.change_fields(change, pages),
        }
        yield _INDEX, shell.page(f"Coverage of {heading['project']}", data.encode(shared | index))


def _check_place(directory: str) -> None:
    """A report replaces only the files of an earlier one."""
    for name in (_INDEX, shell.SCRIPT, shell.STYLE):
        if os.path.lexists(path := os.path.join(directory, name)) and not _is_ours(path):
            raise ShmprofError(f"{path} is not from a report", "Name another directory.")


def _is_ours(path: str) -> bool:
    start = b""
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            start = file.read(_START_SIZE)
    return shell.MARK in start or _OLD_MARK in start
