"""The report's pages. They need no server and no network, and run no script but their own."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Sequence
from importlib import resources

import jinja2

from shmprof.profile.output import write_tree
from shmprof.profile.progress import tracked
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable
from shmprof.report.coverage import Coverage, File, Function
from shmprof.report.coverage_text import grade
from shmprof.report.html.source import annotate
from shmprof.report.times import period

_ASSETS = ("report.css", "report.js")
_FUNCTIONS = "functions.js"
_PAGE = re.compile(r"source-[0-9a-f]{16}\.html")


def _page_of(file: File) -> str:
    return f"source-{hashlib.sha256(os.fsencode(file.path)).hexdigest()[:16]}.html"


def write_site(
    directory: str, coverage: Coverage, functions: Sequence[Function], title: str
) -> str:
    """Returns the path of its first page. `title` is that of the list of functions."""
    first_page = os.path.join(directory, "index.html")
    if os.path.exists(first_page) and not os.path.exists(os.path.join(directory, _FUNCTIONS)):
        raise ShmprofError(f"{first_page} is not from a report", "Name another directory.")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"text": printable, "page": _page_of, "grade": grade}
    templates.globals |= {"coverage": coverage, "period": period(*coverage.heading.period)}
    hottest = max(
        (max(file.counts.lines.values(), default=0) for file in coverage.files), default=0
    )

    assets = resources.files(__package__) / "templates"
    pages = {name: (assets / name).read_bytes() for name in _ASSETS}
    for file in tracked(coverage.files, "Writing pages"):
        page = templates.get_template("source.html").render(
            file=file, **annotate(file, hottest, coverage.heading.last_attach)
        )
        pages[_page_of(file)] = page.encode()
    pages[_FUNCTIONS] = _function_data(coverage, functions)
    pages["index.html"] = templates.get_template("index.html").render(title=title).encode()
    write_tree(directory, pages)
    for name in set(filter(_PAGE.fullmatch, os.listdir(directory))) - pages.keys():
        with contextlib.suppress(OSError):  # it is from an earlier report, and nothing links to it
            os.unlink(os.path.join(directory, name))
    return first_page


def _function_data(coverage: Coverage, functions: Sequence[Function]) -> bytes:
    """A script, since a page that is opened as a file may not fetch."""
    numbers = {file.path: number for number, file in enumerate(coverage.files)}
    files = [[printable(file.name), _page_of(file)] for file in coverage.files]
    rows = [
        [printable(one.name), numbers[one.file.path], one.line, one.calls, one.calls_text]
        for one in functions
    ]
    data = json.dumps({"files": files, "functions": rows}, separators=(",", ":"))
    return f"const REPORT = {data};\n".encode()
