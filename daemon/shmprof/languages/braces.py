"""
The bodies of the functions in C, C++ and Rust, found without a compiler.

This tells a file of declarations from one with code that no build has. It sees through no macro,
and never gives a count.
"""

import bisect
import re
from collections.abc import Callable, Iterator

from shmprof.languages.code import Code, unmarked

_LONGEST_TYPE = 500
_COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_CHARACTER = r"'(?:\\[^\n][^'\n]{0,8}|[^'\\\n])'"
_NOT_C = re.compile(
    rf'{_COMMENT}|R"([^\s()\\]{{0,16}})\(.*?(?:\)\1"|\Z)|"(?:\\.|[^"\\\n])*"?|{_CHARACTER}',
    re.DOTALL,
)
_NOT_RUST = re.compile(
    rf'{_COMMENT}|\b[bc]?r(#*)".*?(?:"\1|\Z)|"(?:\\.|[^"\\])*"?|{_CHARACTER}', re.DOTALL
)
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#(?:.*\\\n)*.*")
_CONDITIONAL = re.compile(r"\s*#\s*(if|el|endif)")
_PUNCTUATION = re.compile("[{};]")
_ATTRIBUTE = re.compile(r"\b(?:__attribute__|alignas)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_LAMBDA = re.compile(r"=\s*\[[^][]*\]\s*$")
_NOT_AFTER_PARAMETERS = re.compile(r"=|\b(?:struct|class|union|enum|namespace|extern)\b")
_RUST_FUNCTION = re.compile(r"\bfn\s+[\w$]")
_MACRO_CALL = re.compile(r"[A-Z][A-Z\d_]+\s*\(")
_ONLY_STRUCTURE = re.compile(r"(?:else|do|try|[\s{};])*")
_ACTION = re.compile(r"[(=]|\+\+|--|\b(?:return|goto|break|continue)\b")


def c_code(data: bytes, is_header: bool, with_markers: bool) -> Code:
    """Outside a header, a macro that is called at the start of a line may define a function."""
    with_directives = _blank(_NOT_C, data)
    text = _DIRECTIVE.sub(_line_ends, with_directives)
    lines, bodies = text.split("\n"), list(_bodies(text, _opens_c_function))
    inside = {line for body in bodies for line in body}
    calls = {at for at, line in enumerate(lines, 1) if not is_header and _MACRO_CALL.match(line)}
    sections = [
        section
        for section in _conditional_sections(with_directives)
        if section.start in inside and any(_ACTION.search(lines[at - 1]) for at in section)
    ]
    code = _kept(inside | calls, bodies, lines, data if with_markers else b"")
    return Code(code, _statements(lines, code), bodies + sections)


def rust_code(data: bytes, with_markers: bool) -> Code:
    text = _blank(_NOT_RUST, data)
    bodies = list(_bodies(text, lambda head, _: bool(_RUST_FUNCTION.search(head))))
    inside = {line for body in bodies for line in body}
    code = _kept(inside, bodies, text.split("\n"), data if with_markers else b"")
    return Code(code, blocks=bodies)


def _line_ends(found: re.Match[str]) -> str:
    return "\n" * found[0].count("\n")


def _blank(pattern: re.Pattern[str], data: bytes) -> str:
    """Without its comments, and with a 0 for each literal. All lines keep their numbers."""
    text = b"\n".join(data.splitlines()).decode(errors="replace")
    return pattern.sub(lambda found: " 0"[found[0][0] != "/"] + _line_ends(found), text)


def _opens_c_function(head: str, is_in_data: bool) -> bool:
    """A bare brace follows old-style parameters, or a constructor's last `member{value}`."""
    _, parenthesis, tail = _ATTRIBUTE.sub("", head).rpartition(")")
    if _LAMBDA.search(head):
        return True
    if parenthesis:
        return not _NOT_AFTER_PARAMETERS.search(tail)
    return not (head.strip() or is_in_data)


def _bodies(text: str, opens_function: Callable[[str, bool], bool]) -> Iterator[range]:
    """The lines from each function's opening brace to its closing one."""
    starts = [0, *(found.end() for found in re.finditer("\n", text))]
    are_data = [False]  # for each open brace outside a function, whether it is an initialiser's
    head = depth = first = 0
    for found in _PUNCTUATION.finditer(text):
        mark, at = found[0], found.start()
        near = max(head, at - _LONGEST_TYPE)
        if mark == ";" and text.count("[", near, at) > text.count("]", near, at):
            continue  # it is in the type of a Rust array
        if depth:
            depth += (mark == "{") - (mark == "}")
            if not depth:
                yield range(first, bisect.bisect(starts, at) + 1)
        elif mark == "{" and opens_function(text[head:at], are_data[-1]):
            depth, first = 1, bisect.bisect(starts, at)
        elif mark == "{":
            are_data.append(are_data[-1] or text[head:at].rstrip().endswith(("=", "]")))
        elif mark == "}" and len(are_data) > 1:
            are_data.pop()
        head = found.end()
    if depth:
        yield range(first, len(starts) + 1)


def _statements(lines: list[str], code: set[int]) -> dict[int, range]:
    """GCC counts only some lines of a statement. One ends at a line with a brace or a semicolon."""
    statements: dict[int, range] = {}
    own: list[int] = []
    for number in sorted(code):
        line = lines[number - 1].rstrip()
        own += [number] * (not _ONLY_STRUCTURE.fullmatch(line))
        if own and line.endswith(("{", "}", ";")):
            statements |= dict.fromkeys(own, range(own[0], number + 1))
            own = []
    return statements


def _conditional_sections(text: str) -> Iterator[range]:
    """The lines of each arm of each `#if`."""
    opened: list[int] = []
    for number, line in enumerate(text.split("\n"), 1):
        if found := _CONDITIONAL.match(line):
            if found[1] != "if" and opened:
                yield range(opened.pop() + 1, number)
            if found[1] != "endif":
                opened.append(number)


def _kept(numbers: set[int], bodies: list[range], lines: list[str], marked: bytes) -> set[int]:
    """Those that are not blank, and that no marker in the text `marked` excludes."""
    return unmarked((at for at in numbers if lines[at - 1].strip()), bodies, marked)
