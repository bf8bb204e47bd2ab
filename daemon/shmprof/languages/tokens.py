"""The tokens of C, C++ and Rust, without comments and spacing. A directive is one token."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_OTHER = r"\w+|\+\+|--|&&|\|\||<<|::|->|[-+*/%&|^<>=!]=|\S"
_C = re.compile(
    r"(?P<comment>//(?:[^\n]*\\\n)*[^\n]*|/\*.*?(?:\*/|\Z)|\\\n)|\n"
    r'|(?:u8|[uUL])?R"(?P<mark>[^\s()\\]{0,16})\(.*?(?:\)(?P=mark)"|\Z)'
    rf"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'|\d[\w']*|{_OTHER}""",
    re.DOTALL,
)
_RUST = re.compile(
    r'(?P<comment>//[^\n]*|/\*)|\n|[bc]?r(?P<mark>#*)".*?(?:"(?P=mark)|\Z)'
    rf"""|"(?:\\.|[^"\\])*"|'(?:\\[^\n][^'\n]{{0,8}}|[^'\\\n])'|{_OTHER}""",
    re.DOTALL,
)
_NESTING = re.compile(r"/\*|\*/")


class Token(NamedTuple):
    text: str
    line: int


def tokens_of(data: bytes, is_rust: bool) -> Iterator[Token]:
    text = b"\n".join(data.splitlines()).decode("utf-8-sig", "surrogateescape") + "\n"
    search, line, at = (_RUST if is_rust else _C).search, 1, 0
    directive: list[str] = []
    first, is_line_start, is_in_example = 0, True, False
    while found := search(text, at):
        word, is_spaced, at = found[0], found.start() > at, found.end()
        if is_rust and word == "/*":
            at = _end_of_nested(text, at)
        if word == "\n":
            if directive:
                yield Token("".join(directive).rstrip(), first)
            directive, is_line_start = [], True
        elif directive:
            # A space matters there: `#define A (b)` has no parameter.
            has_space = directive[-1] == " " or directive == ["#"]
            directive += [" "] * (bool(is_spaced or found["comment"]) and not has_space)
            directive += [word] * (not found["comment"])
        elif word == "#" and is_line_start and not is_rust:
            directive, first = [word], line
        elif is_rust and word.startswith(("///", "//!")):  # its examples are tests
            is_fence = word[3:].lstrip().startswith("```")
            if is_in_example or is_fence:
                yield Token(word, line)
            is_in_example ^= is_fence
        elif not found["comment"]:
            is_line_start = False
            yield Token(word, line)
        line += text.count("\n", found.start(), at)


def _end_of_nested(text: str, start: int) -> int:
    depth = 1
    for found in _NESTING.finditer(text, start):
        depth += 1 if found[0] == "/*" else -1
        if not depth:
            return found.end()
    return len(text)
