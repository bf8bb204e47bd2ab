"""What the text of a program shows."""

from shmprof.languages.code import Code
from shmprof.languages.syntax import Syntax


class Text(Syntax):
    suffixes = (".tally",)

    def find_code(self, path, text, with_markers):
        return Code({at for at, line in enumerate(text.splitlines(), 1) if b":" in line})
