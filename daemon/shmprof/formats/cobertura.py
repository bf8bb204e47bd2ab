"""
Coverage as Cobertura's XML, which code review tools show. A class is a file, in its directory.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from shmprof.mapping.coverage import Coverage, FileCoverage
from shmprof.mapping.demangling import display_name
from shmprof.mapping.totals import Share, Summary, counts_by_line
from shmprof.protocol.text import printable


def _shares(summaries: Iterable[Summary]) -> tuple[Share, Share]:
    total = Summary.sum(summaries)
    return total.lines, total.branches


def _element(parent: Element, tag: str, shares: tuple[Share, Share], **names: str) -> Element:
    """XML has no way to write a control character."""
    texts = {key: printable(value) for key, value in names.items()}
    return SubElement(parent, tag, texts | _rates(shares))


def _rates(shares: tuple[Share, Share]) -> dict[str, str]:
    line, branch = (f"{one.hit / one.found:.6g}" if one.found else "1" for one in shares)
    return {"line-rate": line, "branch-rate": branch, "complexity": "0"}


def encode_cobertura(coverage: Coverage, taken_at: float) -> bytes:
    summaries = {path: Summary.of(file) for path, file in coverage.items()}
    shares = _shares(summaries.values())
    top = Element(
        "coverage", _rates(shares), version="shmprof", timestamp=str(int(taken_at * 1000))
    )
    for what, share in zip(("lines", "branches"), shares, strict=True):
        top.attrib |= {f"{what}-covered": str(share.hit), f"{what}-valid": str(share.found)}
    SubElement(SubElement(top, "sources"), "source").text = printable(coverage.root)

    directories: defaultdict[str, list[str]] = defaultdict(list)
    for path in coverage:
        directories[os.path.dirname(coverage.name_of(path))].append(path)
    packages = SubElement(top, "packages")
    for directory, paths in directories.items():
        name, own = directory.strip("/").replace("/", ".") or ".", map(summaries.__getitem__, paths)
        classes = SubElement(_element(packages, "package", _shares(own), name=name), "classes")
        for path in paths:
            names = {"name": os.path.basename(path), "filename": coverage.name_of(path)}
            _add_file(
                _element(classes, "class", _shares([summaries[path]]), **names), coverage[path]
            )
    indent(top)
    document: bytes = tostring(top, "utf-8", xml_declaration=True)
    return document + b"\n"


def _add_file(parent: Element, file: FileCoverage) -> None:
    """Readers refuse two methods of one name, such as GCC's variants of a destructor."""
    methods, calls, starts = SubElement(parent, "methods"), Counter[str](), dict[str, int]()
    for one in file.function_rows:
        starts.setdefault(name := display_name(one.symbol), one.line)
        calls[name] += one.calls or one.has_run
    for name, count in calls.items():
        method = _element(methods, "method", (Share.of([count]), Share()), name=name, signature="")
        SubElement(SubElement(method, "lines"), "line", number=str(starts[name]), hits=str(count))
    listed, branches = SubElement(parent, "lines"), counts_by_line(file.branch_rows)
    for number, count in file.line_rows.tolist():
        line = SubElement(listed, "line", number=str(number), hits=str(count), branch="false")
        if number in branches:
            hit, found = Share.of(branches[number])
            line.attrib |= {
                "branch": "true",
                "condition-coverage": f"{100 * hit // found}% ({hit}/{found})",
            }
