"""Function names as their authors wrote them."""

import fnmatch
import functools
import re
from collections.abc import Sequence

import pycxxfilt

# LLVM puts its file before a static function. A file's own name can have anything in it.
_WITH_FILE = re.compile(r"(.*)[:;]([\w$.]+)", re.DOTALL)
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}\b")
_RUST_ESCAPE = re.compile(r"\$(SP|BP|RF|LT|GT|LP|RP|C|u[0-7][0-9a-f])\$")
_RUST_SIGNS = dict(zip(["SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"], "@*&<>(),", strict=True))
_QUALIFIERS = {"const", "volatile", "&", "&&", "noexcept"}
_BUILD_SUFFIX = re.compile(r"\.(llvm|lto_priv|__uniq)\.\d+")


def split_file(name: str) -> tuple[str, str]:
    """The file that a name starts with, if any, and the rest."""
    found = (":" in name or ";" in name) and _WITH_FILE.fullmatch(name)
    return (found[1], found[2]) if found else ("", name)


@functools.lru_cache(maxsize=1 << 16)
def demangle(name: str) -> str:
    """Without its file, and without the hashes that differ from build to build."""
    symbol = _BUILD_SUFFIX.sub("", split_file(name)[1])
    if not symbol.startswith(("_Z", "_R")):
        return symbol
    try:
        text = pycxxfilt.demangle(symbol) or symbol
    except ValueError:
        return symbol
    if not _RUST_HASH.search(text):
        return text
    # Rust's older scheme looks like C++, with its own escapes in the names.
    text = re.sub(r"(?<![\w$])_\$", "$", _RUST_HASH.sub("", text)).replace("..", "::")
    return _RUST_ESCAPE.sub(lambda one: _RUST_SIGNS.get(one[1]) or chr(int(one[1][1:], 16)), text)


@functools.lru_cache(maxsize=1 << 16)
def base_name(name: str) -> str:
    """The same for all instances of a template: without types, parameters and result."""
    text, changes = demangle(name), 1
    while changes:
        text, changes = re.subn(r"<[^<>]*>|\([^()]*\)", "", text.replace("->", ""))
    return next((word for word in reversed(text.split()) if word not in _QUALIFIERS), text)


def display_name(name: str) -> str:
    """With its file, if it has one."""
    file = split_file(name)[0]
    return f"{file}:{demangle(name)}" if file else demangle(name)


def matches(name: str, globs: Sequence[str]) -> bool:
    """A glob may fit the symbol or the demangled name, and needs neither file nor parameters."""
    plain = demangle(name)
    spellings = {name, split_file(name)[1], display_name(name), plain, plain.partition("(")[0]}
    return any(
        glob == text or fnmatch.fnmatchcase(text, glob) for glob in globs for text in spellings
    )
