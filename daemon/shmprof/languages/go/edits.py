"""
Which functions differ between two texts of Go.

Whatever is not plainly a function counts as outside any, so a misreading errs towards more tests.
A change outside any function, a removed function and a new method select the windows of every
program that has the file.
"""

from collections import Counter
from typing import NamedTuple

from shmprof.languages.edit import Edit, Reach
from shmprof.languages.go.syntax import bodies_of, tokens_of

Words = tuple[str, ...]

# A new function with one of these names runs by itself, or takes the calls of a built-in one.
_SPECIAL = {
    *("init", "main", "append", "cap", "clear", "close", "complex", "copy", "delete", "imag"),
    *("len", "make", "max", "min", "new", "panic", "print", "println", "real", "recover"),
    *("any", "bool", "byte", "error", "rune", "string", "uintptr", "int", "uint"),
    *(f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)),
    *("complex64", "complex128"),
}


class _Function(NamedTuple):
    body: Words
    lines: range


class _Outline:
    """A function is known by its head, and by its turn among namesakes such as `init`."""

    def __init__(self, text: bytes, with_comments: bool) -> None:
        tokens = tokens_of(text, with_comments)
        words = [token.text for token in tokens]
        self.outside: list[str] = []
        self.functions: dict[tuple[Words, int], _Function] = {}
        turns, at = Counter[Words](), 0
        for start, brace, end in bodies_of(words):
            first = start
            while first and words[first - 1].startswith(("//", "/*")):  # its directives
                first -= 1
            if first and words[first - 1] == ";" and words[end : end + 1] == [";"]:
                turns[head := tuple(words[first:brace])] += 1
                lines = range(tokens[start].line, tokens[end - 1].line + 1)
                self.functions[head, turns[head]] = _Function(_plain(words[brace:end]), lines)
                self.outside += words[at:first]
                at = end + 1
        self.outside += words[at:]


def _plain(words: list[str]) -> Words:
    """A semicolon before a closing brace means nothing."""
    pairs = zip(words, [*words[1:], ""], strict=True)
    return tuple(word for word, following in pairs if (word, following) != (";", "}"))


def compare(built: bytes, other: bytes) -> Edit:
    has_c = b'"C"' in built  # whose code is in comments
    old, new = _Outline(built, has_c), _Outline(other, has_c)
    changed = [
        one.lines
        for key, one in old.functions.items()
        if key not in new.functions or new.functions[key].body != one.body
    ]
    is_contained = (
        old.outside == new.outside
        and old.functions.keys() <= new.functions.keys()
        and all(_is_inert(head) for head, _ in new.functions.keys() - old.functions.keys())
    )
    return Edit(changed, Reach.NOTHING if is_contained else Reach.PROGRAM)


def _is_inert(head: Words) -> bool:
    """Whether only changed code can call a new function. A method can complete an interface."""
    name = "".join(head[1:2])
    return head[0] == "func" and name.isidentifier() and name not in _SPECIAL
