"""The syntax of Python."""

from shmprof.languages.code import Code
from shmprof.languages.edit import Edit
from shmprof.languages.python import edits
from shmprof.languages.syntax import Syntax


class Text(Syntax):
    suffixes = (".py",)

    def find_code(self, path: str, text: bytes, with_markers: bool) -> Code | None:
        from shmprof.languages.python.code import python_code  # coverage.py is slow to import

        return python_code(text)

    def compare(self, path: str, built: bytes, other: bytes) -> Edit:
        return edits.compare(path, built, other)

    def is_test_file(self, path: str) -> bool:
        return edits.is_test_file(path)
