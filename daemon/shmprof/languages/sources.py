"""Which files are source files, and which language's Syntax reads each."""

import importlib

from shmprof.languages.code import Code, suffix_of
from shmprof.languages.edit import Edit
from shmprof.languages.syntax import Syntax
from shmprof.languages.table import LANGUAGES

_KNOWN: list[Syntax] = [
    importlib.import_module(entry.syntax).Text() for entry in LANGUAGES.values() if entry.syntax
]
_BY_SUFFIX = {suffix: syntax for syntax in _KNOWN for suffix in syntax.suffixes}
SUFFIXES = frozenset(_BY_SUFFIX)


def _syntax_of(path: str) -> Syntax:
    return _BY_SUFFIX.get(suffix_of(path)) or Syntax()


def find_code(path: str, text: bytes, with_markers: bool) -> Code | None:
    return _syntax_of(path).find_code(path, text, with_markers)


def compare(path: str, built: bytes, other: bytes) -> Edit:
    return _syntax_of(path).compare(path, built, other)


def is_test_file(path: str) -> bool:
    return _syntax_of(path).is_test_file(path)
