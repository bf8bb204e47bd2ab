"""
Finds the lines and functions of a Python source file, and assigns their slots. The measured process
imports this, so it must import nothing that a bare interpreter has not loaded.

The module of a Python file

Each file is a module of the format "python". The body of its manifest is a msgpack map:

    version     2
    python      the interpreter's version, such as "3.13"
    path        the file's real path. In a zip file, it is such as /srv/app.zip/shop/views.py.
    digest      the SHA-256 of its text
    top         optional: the directory from which the file's path within its project counts
    lines       a byte for each line from 0 on, which is 1 if the line has code
    functions   for each `def`: its qualified name, its first line, its body's first line and its
                last line

`top` is the first of these that holds the file: its git checkout, unless the file is installed
under site-packages there; the outermost root, or for a root that is a package or a file, the
directory above its outermost package; the outermost entry of sys.path; its own directory.

The module's one segment is `counts` or `rounds`, and a slot is a word that merges by `sum`. In
`rounds`, a line counts at least once for each round in which it ran. The slots are five arrays, end
to end:

    for each line       its line events
    for each line       not zero if it may have run before an attach
    for each function   its calls
    for each function   not zero if a call was under way at an attach
    for each function   the rounds that found it on a stack

Version 1 lacks the last array. In place of `rounds` it has `marks`, where a slot is a byte that
merges by `or`.

With branches, the module has a value table that serves as a hash table, so a site means nothing. A
value is an arc: the line that it leaves above the line that it reaches, as signed 32-bit numbers.
The negated first line of the code stands for its entry and its exit. An arc to a line that has not
run is void.

The module of the process, and rounds

A body without `path` stands for the interpreter. It has `roots`, the paths to be measured, unless
those are the default.

Any client that switches off its recording of code that has run can ask to be told when to switch it
on again, which starts a new round. It makes a module with a segment called `round`, which readers
take as zeros, and watches the module's first word. The daemon writes a new value there after it has
read the region for a window's start, a snapshot, a push, a `forget` or a checkpoint. Python's
client does this with the module of its process, and adds another such module when its roots move.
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
# under the process's own name, or some under any name with its labels, since it may be one helper
# of a command. The daemon derives the loss `unmeasured` from that.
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
