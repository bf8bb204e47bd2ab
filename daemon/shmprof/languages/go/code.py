"""Where a Go file has code that `shmprof go` would count."""

import os
from collections.abc import Iterator

from shmprof.languages.code import Code, unmarked
from shmprof.languages.go.syntax import CLOSING, OPENING, bodies_of, tokens_of
from shmprof.languages.tokens import Token
from shmprof.system.texts import git_top

_STRUCTURE = ("{", "}", ";")
_CLAUSES = ("case", "default")


def go_code(path: str, text: bytes, with_markers: bool) -> Code:
    """Go counts nothing in tests, in their data, or in a function that is called `_`."""
    if path.endswith("_test.go") or _is_test_data(path):
        return Code(())
    tokens = tokens_of(text)
    words = [token.text for token in tokens]
    lines, bodies, stand_ins = set(), [], dict[int, int]()
    for start, brace, end in bodies_of(words):
        if words[start + 1] != "_":
            bodies.append(range(tokens[brace].line, tokens[end - 1].line + 1))
            lines.add(tokens[brace].line)
            lines.update(one.line for one in tokens[brace:end] if one.text not in _STRUCTURE)
            stand_ins.update(_after_literals(tokens[brace:end]))
            stand_ins.update(_clause_heads(tokens[brace:end]))
    code = unmarked(lines, bodies, text if with_markers else b"")
    statements = {line: range(at, at + 1) for line, at in stand_ins.items() if line in code}
    return Code(code, statements, bodies)


def _is_test_data(path: str) -> bool:
    """The directories above the checkout say nothing."""
    return "/testdata/" in path.removeprefix(git_top(os.path.dirname(path)) or "")


def _after_literals(body: list[Token]) -> Iterator[tuple[int, int]]:
    """
    Go ends a block at a function literal, and no block has the rest of that statement. This gives
    each line of the rest with the line where the literal starts.
    """
    pending = [body]
    while pending:
        tokens, at, first = pending.pop(), 0, 0
        literals = {one.start: one for one in bodies_of([token.text for token in tokens])}
        while at < len(tokens):
            if literal := literals.get(at):
                first = first or tokens[at].line
                yield tokens[at].line, first
                pending.append(tokens[literal.brace : literal.end])
            elif tokens[at].text == ";":
                first = 0
            elif first:
                yield tokens[at].line, first
            at = literal.end if literal else at + 1


def _clause_heads(body: list[Token]) -> Iterator[tuple[int, int]]:
    """No block has the lines of a `case`. This gives each with the clause's first statement."""
    head: list[int] = []
    depth, is_complete = 0, False
    for word, line in body:
        if word in _CLAUSES:
            head, depth, is_complete = [line], 0, False
        elif head and not is_complete:
            head.append(line)
            depth += (word in OPENING) - (word in CLOSING)
            is_complete = word == ":" and not depth
        elif head and word not in ("{", ";"):
            yield from ((own, line) for own in head if word != "}")
            head = []
