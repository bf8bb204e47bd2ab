"""Which functions differ between two texts of Python. All that runs at the import is outside."""

import ast
import builtins
import fnmatch
import os
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from shmprof.languages.edit import Edit, Reach

Def = ast.FunctionDef | ast.AsyncFunctionDef
Key = tuple[str, int]  # a qualified name, and how many had it before

_TEST_FILES = ("test_*.py", "*_test.py")
_FOUND = ("__", "pytest_", "setup", "setUp", "teardown", "tearDown")
_INERT = {"property", "staticmethod", "classmethod"}


@dataclass
class _Outline:
    """
    `outside` is the module without the bodies of its functions. It also lacks the functions whose
    place in the text does not matter, and `movable` has their heads.
    """

    outside: str = ""
    movable: dict[Key, str] = field(default_factory=dict)
    bodies: dict[Key, str] = field(default_factory=dict)
    lines: dict[Key, range] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)


def is_test_file(path: str) -> bool:
    return any(fnmatch.fnmatchcase(os.path.basename(path), glob) for glob in _TEST_FILES)


def compare(path: str, built: bytes, other: bytes) -> Edit:
    reach = Reach.FILE if is_test_file(path) else Reach.PROGRAM
    try:
        old, new = _outline(built), _outline(other)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return Edit((), reach)
    added = (name for name, _ in new.movable.keys() - old.movable.keys())
    taken = old.names | set(dir(builtins))
    # A new method may override another, and a hook or a name with underscores is found by its name.
    is_contained = (
        old.outside == new.outside
        and old.movable.items() <= new.movable.items()
        and not any("." in one or one in taken or one.startswith(_FOUND) for one in added)
    )
    changed = [old.lines[key] for key, body in old.bodies.items() if new.bodies.get(key) != body]
    return Edit(changed, Reach.NOTHING if is_contained else reach)


def _outline(text: bytes) -> _Outline:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(text)
        compile(tree, "", "exec", dont_inherit=True)  # which finds further errors
    outline, seen = _Outline(names=_names_in(tree)), Counter[str]()
    found = list(_functions(tree, ""))
    for name, _, node in found:
        key = name, seen[name]
        seen[name] += 1
        outline.bodies[key] = "\n".join(map(ast.dump, node.body))
        first = min(one.lineno for one in (node, *node.decorator_list))
        outline.lines[key] = range(first, (node.end_lineno or node.lineno) + 1)
        # A decorator can read the docstring, and doctest runs it.
        docstring = ast.get_docstring(node, clean=False)
        is_read = docstring is not None and bool(node.decorator_list or ">>>" in docstring)
        # Calling a generator function runs none of its body.
        yields = any(isinstance(one, ast.Yield | ast.YieldFrom) for one in ast.walk(node))
        node.body, node.type_comment = node.body[:is_read], "yields" * yields

    # A function cannot move past a statement that might call it.
    used, own = _names_in(tree), {node.name for _, _, node in found}
    names = {id(node): name for name, _, node in found}
    for block in {id(block): block for _, block, _ in found}.values():
        kept, calls = [], 0
        for one in block:
            name = names.get(id(one), "")
            if isinstance(one, Def) and _is_inert(one) and seen[name] == 1 and one.name not in used:
                outline.movable[name, 0] = f"{calls} {ast.dump(one)}"
            else:
                kept.append(one)
                calls += not own.isdisjoint(_names_in(one))
        # A function under an `if` or a `try` stays there.
        block[:] = kept if _is_plain(block, tree) else block
    outline.outside = ast.dump(tree)
    return outline


def _is_plain(block: list[ast.stmt], tree: ast.Module) -> bool:
    classes = (node for node in tree.body if isinstance(node, ast.ClassDef))
    return block is tree.body or any(block is node.body for node in classes)


def _functions(node: ast.AST, prefix: str) -> Iterator[tuple[str, list[ast.stmt], Def]]:
    """The outermost ones, each with its qualified name and the block that it is in."""
    for _, block in ast.iter_fields(node):
        for child in block if isinstance(block, list) else ():
            if isinstance(child, Def):
                yield prefix + child.name, block, child
            elif isinstance(child, ast.ClassDef):
                yield from _functions(child, f"{prefix}{child.name}.")
            elif isinstance(child, ast.stmt | ast.excepthandler | ast.match_case):
                yield from _functions(child, prefix)


def _is_inert(node: Def) -> bool:
    """Whether defining it runs none of the program's code."""
    heads = (one for part in (node.args, node.returns) if part for one in ast.walk(part))
    decorators = {getattr(one, "id", "") for one in node.decorator_list}
    return (
        decorators <= _INERT
        and not node.body
        and not any(isinstance(one, ast.Call) for one in heads)
    )


def _names_in(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(node, ast.ClassDef):
            names.add(node.name)
    return names
