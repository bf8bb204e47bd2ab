"""
Which functions differ between two texts of C, C++ or Rust.

Whatever is not plainly a function counts as outside any, so a misreading errs towards more tests.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from shmprof.languages.edit import Edit, Reach
from shmprof.languages.tokens import Token, tokens_of

Words = tuple[str, ...]

_TYPES = {"class", "struct", "union"}
_SCOPES = {"namespace", "extern", "impl", "mod", "trait"}
_COMPILE_TIME = {"constexpr", "consteval"}
_LASTING = ("#define", "#undef", "#include", "#pragma")
_ACCESS = [[word, ":"] for word in ("public", "protected", "private")]
_OPENING, _CLOSING = {"(", "[", "{"}, {")", "]", "}"}


class _Place(NamedTuple):
    """What gives a function its meaning. It is the same wherever the function is moved to."""

    scopes: tuple[Words, ...]
    conditions: tuple[str, ...]
    head: Words


@dataclass
class _Outline:
    """`outside` has the tokens of no function, in order."""

    outside: list[str] = field(default_factory=list)
    bodies: dict[_Place, Words] = field(default_factory=dict)
    lines: dict[_Place, range] = field(default_factory=dict)


class _UnbalancedError(Exception):
    """The arms of an `#if` can each open a brace."""


def compare(built: bytes, other: bytes, is_rust: bool, reach: Reach) -> Edit:
    """`reach` is that of a change outside any function."""
    texts = [list(tokens_of(text, is_rust)) for text in (built, other)]
    old_words, new_words = ([token.text for token in tokens] for tokens in texts)
    if old_words == new_words:
        return Edit()
    try:
        old, new = (_outline(tokens, is_rust) for tokens in texts)
    except _UnbalancedError:
        return Edit((), reach)
    changed = [place for place, body in old.bodies.items() if new.bodies.get(place) != body]
    names = set(old_words) - {_name_of(place, is_rust) for place in old.bodies.keys() - new.bodies}
    is_contained = (
        old.outside == new.outside
        and all(_is_private(place, is_rust) for place in old.bodies.keys() ^ new.bodies)
        # A new function that has the name of something in use may take its calls.
        and names.isdisjoint(_name_of(place, is_rust) for place in new.bodies.keys() - old.bodies)
    )
    return Edit([old.lines[place] for place in changed], Reach.NOTHING if is_contained else reach)


def _name_of(place: _Place, is_rust: bool) -> str:
    head = (*place.head, "")
    return head[head.index("fn") + 1] if is_rust else head[head.index("(") - 1]


def _is_private(place: _Place, is_rust: bool) -> bool:
    """Whether only code that names it can run it: it overrides nothing and registers nowhere."""
    if is_rust:
        return place.head[0] == "fn" and all("mod" in scope for scope in place.scopes)
    is_plain = {"__attribute__", "operator", "template", "["}.isdisjoint(place.head)
    is_macro = _name_of(place, is_rust).isupper()
    return "static" in place.head and is_plain and not (place.scopes or is_macro)


def _outline(tokens: list[Token], is_rust: bool) -> _Outline:
    outline, scopes, conditions = _Outline(), list[Words](), list[str]()
    head: list[Token] = []
    level: list[str] = []  # the head without what its brackets hold
    at = removals = 0
    while at < len(tokens):
        token, end = tokens[at], at + 1
        if token.text in _OPENING and not (token.text == "{" and _opens_scope(level, is_rust)):
            end = _after_group(tokens, at)
        group, at = tokens[at:end], end
        if token.text == "{" and len(group) > 1 and _is_function(level, is_rust):
            words = tuple(one.text for one in head), tuple(one.text for one in group)
            place = _Place(tuple(scopes), (*conditions, str(removals)), words[0])
            if place not in outline.bodies:
                outline.bodies[place], head, level = words[1], [], []
                outline.lines[place] = range(_first_line(tokens, end, words), group[-1].line + 1)
                outline.outside += [word for word in words[1] if word.startswith(_LASTING)]
                continue
        head += group
        level += [token.text, group[-1].text] if len(group) > 1 else [token.text]
        is_directive = not is_rust and token.text.startswith("#")
        if token.text == "{" and len(group) == 1:
            scopes.append(tuple(one.text for one in head))
        elif token.text in _CLOSING:
            if token.text != "}" or not scopes:
                raise _UnbalancedError
            scopes.pop()
        elif is_directive:
            removals += token.text.startswith("#undef")
            _follow(conditions, token.text)
        elif token.text not in (";", "{") and level[-2:] not in _ACCESS:
            continue
        outline.outside += [one.text for one in head]
        head, level = [], []
    if scopes:
        raise _UnbalancedError
    outline.outside += [one.text for one in head]
    return outline


def _first_line(tokens: list[Token], end: int, words: tuple[Words, Words]) -> int:
    return tokens[end - sum(map(len, words))].line


def _follow(conditions: list[str], directive: str) -> None:
    if directive.startswith("#if"):
        conditions.append(directive)
    elif conditions and directive.startswith("#el"):
        conditions[-1] += directive
    elif conditions and directive.startswith("#endif"):
        conditions.pop()


def _after_group(tokens: list[Token], start: int) -> int:
    depth = 0
    for at in range(start, len(tokens)):
        depth += (tokens[at].text in _OPENING) - (tokens[at].text in _CLOSING)
        if not depth:
            return at + 1
    raise _UnbalancedError


def _opens_scope(level: list[str], is_rust: bool) -> bool:
    if is_rust:
        return "fn" not in level and "=" not in level and not _SCOPES.isdisjoint(level)
    if "=" in level or "enum" in level or level[-1:] == [")"]:
        return False
    return not _TYPES.isdisjoint(level) or ("(" not in level and not _SCOPES.isdisjoint(level))


def _is_function(level: list[str], is_rust: bool) -> bool:
    """One that the compiler may evaluate is none, since that leaves no count."""
    if is_rust:
        before = level[: level.index("fn")] if "fn" in level else ["const"]
        return {"const", "static", "="}.isdisjoint(before)
    return "(" in level and "=" not in level and _COMPILE_TIME.isdisjoint(level)
