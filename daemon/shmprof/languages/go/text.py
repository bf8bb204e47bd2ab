"""The syntax of Go."""

from shmprof.languages.code import Code
from shmprof.languages.edit import Edit
from shmprof.languages.go import edits
from shmprof.languages.go.code import go_code
from shmprof.languages.syntax import Syntax


class Text(Syntax):
    suffixes = (".go",)

    def find_code(self, path: str, text: bytes, with_markers: bool) -> Code:
        return go_code(path, text, with_markers)

    def compare(self, path: str, built: bytes, other: bytes) -> Edit:
        return edits.compare(built, other)
