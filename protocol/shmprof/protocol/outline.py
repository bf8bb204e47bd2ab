"""
Finds the lines and functions of a Python source file, and assigns their slots. The measured process
imports this, so it must import nothing that a bare interpreter has not loaded.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType

PYTHON_BODY_VERSION = 2

# A file's segment has every execution, or at least one for each round in which there was any. The
# first version of the body had a byte for each slot instead, which was set once.
COUNTS, ROUNDS, MARKS = "counts", "rounds", "marks"
# The daemon asks for a new round in the first word of a module with this segment.
ROUND = "round"
# That module's size in pages says whether others of its format should follow: none need to, some
# under the process's own name, or some under any name, since it may be one helper of a command.
EXPECTS_NOTHING, EXPECTS_OWN, EXPECTS_ANY = 1, 2, 3

_IS_FUNCTION = 1  # CO_OPTIMIZED, which modules and class bodies lack
_GENERIC = "<generic parameters of "
# From 3.14 on, annotations are the code of a function with this name. They are not statements.
ANNOTATIONS = "__annotate__"


class Slots:
    """There are two slots for each line, including the unused line 0, then three per function."""

    def __init__(self, lines: int, functions: int) -> None:
        self.ran = range(lines)
        self.unknown = range(lines, 2 * lines)
        self.calls = range(2 * lines, 2 * lines + functions)
        self.was_running = range(self.calls.stop, self.calls.stop + functions)
        self.waiting = range(self.was_running.stop, self.was_running.stop + functions)
        self.total = self.count(lines, functions)

    @staticmethod
    def count(lines: int, functions: int) -> int:
        return 2 * lines + 3 * functions


class Outline:
    """
    `lines` has a 1 for each line with code. A function is a `def`, given as its qualified name, its
    first line (a decorator's, if it has one), the first line of its body, and its last line.
    """

    def __init__(self, module: "CodeType", source_text: bytes) -> None:
        texts = [b"", *source_text.splitlines()]
        self.lines = bytearray(len(texts))
        self.functions: list[tuple[str, int, int, int]] = []
        for code, parent in walk(module):
            own = [line for line in own_lines(code) if line < len(texts)]
            for line in own:
                self.lines[line] = 1
            first = code.co_firstlineno
            if first in own and _is_def(code, parent, texts[first]):
                body = min((line for line in own if line > first), default=first)
                name = code.co_qualname.replace(".<locals>", "")
                self.functions.append((name, first, body, max(own)))


def _is_def(code: "CodeType", parent: "CodeType", text: bytes) -> bool:
    """The value of a type alias and the bound of a type parameter are compiled as functions too."""
    if not code.co_flags & _IS_FUNCTION or code.co_name.startswith("<"):
        return False
    if parent.co_name.startswith(_GENERIC) and parent.co_name != f"{_GENERIC}{code.co_name}>":
        return False
    return not text.lstrip().startswith(b"type ")


def children(code: "CodeType") -> "list[CodeType]":
    kind = type(code)
    return [one for one in code.co_consts if type(one) is kind and one.co_name != ANNOTATIONS]


def walk(code: "CodeType") -> "Iterator[tuple[CodeType, CodeType]]":
    """Yield the code and all code nested in it, each with its parent, in source text order."""
    pending = [(code, code)]
    while pending:
        code, parent = pending.pop()
        yield code, parent
        pending += [(child, code) for child in reversed(children(code))]


def own_lines(code: "CodeType") -> set[int]:
    return {line for _, _, line in code.co_lines() if line}


def direct_lines(code: "CodeType") -> set[int]:
    """The lines that run as part of the code: its own, and those of the classes that it defines."""
    lines = own_lines(code)
    for child in children(code):
        if not child.co_flags & _IS_FUNCTION or child.co_name.startswith(_GENERIC):
            lines |= direct_lines(child)
    return lines
