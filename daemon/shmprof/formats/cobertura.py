"""Lines as Cobertura's XML, which code review tools show. A class is a file, in its directory."""

import os
from collections import defaultdict
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from shmprof.formats.demangling import display_name
from shmprof.formats.lines import FileLines, Lines
from shmprof.formats.totals import Share, branches_by_line, common_root
from shmprof.protocol.text import printable


def _shares(files: Iterable[FileLines]) -> tuple[Share, Share]:
    """Of the lines and the branches that are listed, which is what readers add up."""
    files = list(files)
    lines = Share.of(count for file in files for count in file.lines.values())
    return lines, Share.of(count for file in files for count in file.branches.values())


def _element(parent: Element, tag: str, shares: tuple[Share, Share], **names: str) -> Element:
    """XML has no way to write a control character."""
    texts = {key: printable(value) for key, value in names.items()}
    return SubElement(parent, tag, texts | _rates(shares))


def _rates(shares: tuple[Share, Share]) -> dict[str, str]:
    line, branch = (f"{one.hit / one.found:.6g}" if one.found else "1" for one in shares)
    return {"line-rate": line, "branch-rate": branch, "complexity": "0"}


def encode_cobertura(lines: Lines, taken_at: float) -> bytes:
    root, shares = common_root(lines), _shares(lines.values())
    top = Element(
        "coverage", _rates(shares), version="shmprof", timestamp=str(int(taken_at * 1000))
    )
    for what, share in zip(("lines", "branches"), shares, strict=True):
        top.attrib |= {f"{what}-covered": str(share.hit), f"{what}-valid": str(share.found)}
    SubElement(SubElement(top, "sources"), "source").text = printable(root)

    directories: defaultdict[str, dict[str, FileLines]] = defaultdict(dict)
    for path in sorted(lines):
        relative = os.path.relpath(path, root)
        directories[os.path.dirname(relative)][relative] = lines[path]
    packages = SubElement(top, "packages")
    for directory, files in directories.items():
        name = directory.replace("/", ".") or "."
        classes = SubElement(
            _element(packages, "package", _shares(files.values()), name=name), "classes"
        )
        for path, file in files.items():
            names = {"name": os.path.basename(path), "filename": path}
            _add_file(_element(classes, "class", _shares([file]), **names), file)
    indent(top)
    document: bytes = tostring(top, "utf-8", xml_declaration=True)
    return document + b"\n"


def _add_file(parent: Element, file: FileLines) -> None:
    methods = SubElement(parent, "methods")
    for (number, name), count in sorted(file.functions.items()):
        shares = (Share.of([count]), Share())
        method = _element(methods, "method", shares, name=display_name(name), signature="")
        SubElement(SubElement(method, "lines"), "line", number=str(number), hits=str(count))
    listed, branches = SubElement(parent, "lines"), branches_by_line(file)
    for number, count in sorted(file.lines.items()):
        line = SubElement(listed, "line", number=str(number), hits=str(count), branch="false")
        if number in branches:
            hit, found = Share.of(branches[number])
            line.attrib |= {
                "branch": "true",
                "condition-coverage": f"{100 * hit // found}% ({hit}/{found})",
            }
