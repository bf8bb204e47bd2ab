"""The syntax of C, C++ and Rust, whose counters can be LLVM's or gcov's."""

from shmprof.languages import brace_edits, braces
from shmprof.languages.code import Code, suffix_of
from shmprof.languages.edit import Edit, Reach
from shmprof.languages.syntax import Syntax

_UNITS = {".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cppm", ".ixx", ".m", ".mm"}
_HEADERS = {".h", ".hh", ".hpp", ".hxx", ".h++", ".H", ".inc", ".inl", ".ipp", ".tcc", ".tpp"}


class Text(Syntax):
    suffixes = frozenset({*_UNITS, *_HEADERS, ".rs"})

    def find_code(self, path: str, text: bytes, with_markers: bool) -> Code:
        if suffix_of(path) == ".rs":
            return braces.rust_code(text, with_markers)
        return braces.c_code(text, suffix_of(path) in _HEADERS, with_markers)

    def compare(self, path: str, built: bytes, other: bytes) -> Edit:
        reach = Reach.PROGRAM if suffix_of(path) in _UNITS else Reach.ALL
        return brace_edits.compare(built, other, suffix_of(path) == ".rs", reach)
