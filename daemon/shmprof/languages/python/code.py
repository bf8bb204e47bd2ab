"""Where a Python text has statements, as coverage.py sees them."""

import functools

from shmprof.languages.code import Code
from shmprof.languages.python.parsing import Parser, Settings

_parser = functools.cache(lambda: Parser(Settings.here()))


def python_code(text: bytes) -> Code | None:
    if (parse := _parser().parse(text)) is None:
        return None
    statements, lines = set(parse.statements), text.splitlines()
    later = {
        line: range(first, line + 1)
        for line, first in parse.firsts.items()
        if first in statements and lines[line - 1].strip()[:1] not in (b"", b"#")
    }
    return Code(statements | later.keys(), later)
