"""A Go source file as the map describes it: its hash, and the lines of each block."""

import functools
import os
import re

from shmprof.protocol.packed_map import SourceFile
from shmprof.system.projects import project_names
from shmprof.system.texts import blob_id, count_lines, is_within, read_text
from shmprof.toolchain.go.metadata import Block

_COMMENT_OR_LITERAL = re.compile(
    rb"""//[^\n]*|/\*.*?\*/|`[^`]*`|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
_LINE_DIRECTIVE = re.compile(rb"(?://|/\*)line .*:\d")
_NOT_LINE_END = re.compile(rb"[^\n]")
# The start of a function's declaration: the type of a generic receiver, and the name.
_DECLARATION = re.compile(
    r"(?m)(?:^|;)[ \t]*func\b\s*(?:\((?:[^][()]*?(\w+)\s*\[)?[^()]*\)\s*)?(\w+)\s*[(\[]"
)
_MODULE_VERSION = re.compile(r"@v\d[^/]*$")
_NO_CODE = b" \t\r{};"


class Source:
    """It reads the file when it is made, which must be before `cover` does."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.is_standard = is_within(self.path, os.path.join(os.environ.get("GOROOT", ""), "src"))
        self._text = read_text(path) or b""
        # Go ends a line only at a line feed, and reports also end one at a carriage return.
        self.has_own_lines = bool(self._text) and not re.search(rb"\r(?!\n|\Z)", self._text)
        self._lines = _COMMENT_OR_LITERAL.sub(self._blank, self._text).split(b"\n")

    def _blank(self, found: re.Match[bytes]) -> bytes:
        """A comment becomes spaces and a literal zeros, so that every column stays."""
        word = found[0]
        if _LINE_DIRECTIVE.match(word):
            starts_line = found.string[found.start() - 1 : found.start()] in (b"", b"\n")
            self.has_own_lines &= word.startswith(b"//") and not starts_line
        return _NOT_LINE_END.sub(b" " if word.startswith(b"/") else b"0", word)

    def lines_of(self, block: Block) -> list[int]:
        """Those on which it has more than comments and braces."""
        lines = self._lines[block.line - 1 : block.end_line]
        if lines:
            lines[-1] = lines[-1][: block.end_column - 1]
            lines[0] = lines[0][block.column - 1 :]
        return [number for number, line in enumerate(lines, block.line) if line.strip(_NO_CODE)]

    @functools.cached_property
    def _declarations(self) -> dict[str, list[tuple[int, str]]]:
        """For each name, the lines that declare it, with the generic type that each belongs to."""
        text = b"\n".join(self._lines).decode(errors="replace")
        found: dict[str, list[tuple[int, str]]] = {}
        line, at = 1, 0
        for one in _DECLARATION.finditer(text):
            line, at = line + text.count("\n", at, one.start()), one.start()
            found.setdefault(one[2], []).append((line, one[1] or ""))
        return found

    def with_receiver(self, name: str, line: int) -> str:
        """Go records no type for the method of a generic one. `line` has its opening brace."""
        owners = [owner for at, owner in self._declarations.get(name, ()) if at <= line]
        return f"{owners[-1]}.{name}" if owners and owners[-1] else name

    def describe(self, package: str, module: str, is_trimmed: bool) -> SourceFile:
        """Outside git, its name counts from its module or GOPATH. A standard file has none."""
        below = package.removeprefix(module) if module else f"/{package}"
        top = os.path.dirname(self.path).removesuffix(below) or "/"
        name = (
            "" if self.is_standard else project_names([self.path, os.path.join(top, "go.mod")])[0]
        )
        path = self.path
        if is_trimmed:  # as in Go's own paths, a version marks a file of the module cache
            version = _MODULE_VERSION.search(top)
            directory = f"{module}{version[0]}{below}" if version else package
            path = f"{directory}/{os.path.basename(self.path)}"
        if read_text(self.path) != self._text:
            return SourceFile(path, name, is_edited=True)
        return SourceFile(path, name, blob_id(self._text), count_lines(self._text))
