"""
What coverage.py's parser finds in a text, as plain data that no count affects.

Parsing takes most of a report's time, so parses are cached, and many at once are shared out among
processes that run this module. Those are not forks, since the caller may have threads.
"""

import ast
import contextlib
import gc
import importlib.util
import os
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from typing import NamedTuple

import coverage
import msgpack
from coverage.config import CoverageConfig
from coverage.exceptions import CoverageException
from coverage.misc import join_regex
from coverage.parser import PythonParser

from shmprof.languages.python import cache
from shmprof.languages.python.project import Project
from shmprof.protocol.outline import Outline
from shmprof.system.progress import tracked

_VERSION = 2  # raise it whenever the same job would give another Parse
_BYTES_PER_PROCESS = 400_000  # which take several times as long as a process's start
_MOST_PROCESSES = 8
_FAILURES = CoverageException, SyntaxError, LookupError, ValueError, RecursionError, MemoryError

Arc = tuple[int, int]


class Job(NamedTuple):
    """A file that never ran needs an outline, which for the others is in their manifests."""

    text: bytes
    with_branches: bool
    with_outline: bool


class Parse(NamedTuple):
    """
    `firsts` has the first line for each line of a longer statement. `jumps` has what stands for an
    arc that leaves a `with`. Branches from `excused` lines count as taken. `lines` and `functions`
    are the outline's. `empty` has the first line of each function that holds only a docstring.
    """

    statements: Sequence[int]
    firsts: dict[int, int]
    branches: Sequence[Arc] = ()
    jumps: Sequence[tuple[Arc, Sequence[Arc]]] = ()
    excused: Sequence[int] = ()
    lines: bytes = b""
    functions: Sequence[tuple[str, int, int, int]] = ()
    empty: Sequence[int] = ()


class Settings(NamedTuple):
    """The patterns of the lines to exclude, and of the branches to excuse."""

    exclude: str
    partial: str

    @classmethod
    def here(cls, root: str | None = None) -> "Settings":
        """From the project's settings for coverage.py."""
        config = project.config if (project := Project.find(root)) else CoverageConfig()
        partial = config.partial_list + config.partial_always_list
        return cls(join_regex(config.exclude_list), join_regex(partial))


class Parser:
    def __init__(self, settings: Settings, with_branches: bool = False) -> None:
        self._settings, self._with_branches = settings, with_branches
        tools = _VERSION, coverage.__version__, sys.version, sys.flags.optimize
        self._salt = sha256(ascii([tools, settings]).encode()).digest()
        self._packed: dict[bytes, bytes] = {}

    def parse(self, text: bytes, with_outline: bool = False) -> Parse | None:
        """None if the text cannot be parsed."""
        if (key := self._key(Job(text, self._with_branches, with_outline))) not in self._packed:
            self.prepare([text], with_outline)
        packed = self._packed[key]
        return (
            Parse(*msgpack.unpackb(packed, use_list=False, strict_map_key=False))
            if packed
            else None
        )

    def prepare(self, texts: Iterable[bytes], with_outline: bool = False) -> None:
        """Many texts take far less time together than one by one."""
        jobs = (Job(text, self._with_branches, with_outline) for text in texts)
        wanted = {self._key(job): job for job in jobs}
        self._packed |= cache.load(wanted.keys() - self._packed.keys())
        if not (new := {key: job for key, job in wanted.items() if key not in self._packed}):
            return
        todo = list(new.values())
        worthwhile = sum(len(job.text) for job in todo) // _BYTES_PER_PROCESS
        count = max(1, min(worthwhile, len(os.sched_getaffinity(0)), _MOST_PROCESSES))
        with ThreadPoolExecutor(count) as pool:
            others = pool.map(self._parse_elsewhere, [todo[at::count] for at in range(1, count)])
            self._packed |= self.parse_here(tracked(todo[::count], "Parsing Python"))
            for packed in others:
                self._packed |= packed
        self._packed |= self.parse_here(job for key, job in new.items() if key not in self._packed)
        # A failure is not saved, since a lack of memory or of stack may not happen again.
        cache.save({key: self._packed[key] for key in new if self._packed[key]})

    def parse_here(self, jobs: Iterable[Job]) -> dict[bytes, bytes]:
        """The packed parses by their keys. That of a failure is empty."""
        packed = {}
        with warnings.catch_warnings(action="ignore"):
            for job in jobs:
                packed[key := self._key(job)] = b""
                with contextlib.suppress(*_FAILURES):
                    packed[key] = msgpack.packb(_parse(job, self._settings))
        return packed

    def _parse_elsewhere(self, jobs: list[Job]) -> dict[bytes, bytes]:
        """Gives nothing if the process fails, and other keys if it finds another coverage.py."""
        command = [sys.executable, "-P", "-m", __name__]
        try:
            request = msgpack.packb([self._settings, jobs])
            done = subprocess.run(command, input=request, capture_output=True, check=True)
            return dict(msgpack.unpackb(done.stdout))
        except (OSError, ValueError, subprocess.CalledProcessError):
            return {}

    def _key(self, job: Job) -> bytes:
        return sha256(self._salt + bytes(job[1:]) + job.text).digest()


def _parse(job: Job, settings: Settings) -> Parse:
    source = importlib.util.decode_source(job.text.replace(b"\f", b" ")).removesuffix("\n") + "\n"
    parser = PythonParser(source, exclude=settings.exclude)
    parser.parse_source()
    lines = range(1, source.count("\n") + 1)
    firsts = {line: first for line in lines if (first := parser.first_line(line)) != line}
    parse = Parse(list(parser.statements), firsts, empty=list(_empty_functions(parser._ast_root)))
    if job.with_outline:
        outline = Outline(compile(job.text, "", "exec", dont_inherit=True), job.text)
        parse = parse._replace(lines=bytes(outline.lines), functions=outline.functions)
    if not job.with_branches:
        return parse
    exits, arcs = parser.exit_counts(), parser.arcs()
    return parse._replace(
        branches=[
            one for one in arcs if exits.get(one[0], 0) > 1 and one[1] not in parser.excluded
        ],
        jumps=[(one, list(parser.translate_arcs([one]))) for one in parser._with_jump_fixers],
        excused=list(parser.lines_matching(settings.partial)),
    )


def _empty_functions(node: ast.AST | None) -> Iterator[int]:
    if (
        isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and len(node.body) == 1
        and ast.get_docstring(node, clean=False) is not None
    ):
        yield min(one.lineno for one in (node, *node.decorator_list))
    for block in ("body", "orelse", "handlers", "finalbody", "cases"):
        for child in getattr(node, block, ()):
            yield from _empty_functions(child)


def _serve() -> None:
    gc.freeze()
    settings, jobs = msgpack.unpackb(sys.stdin.buffer.read())
    packed = Parser(Settings(*settings)).parse_here(Job(*job) for job in jobs)
    sys.stdout.buffer.write(msgpack.packb(packed))


if __name__ == "__main__":
    _serve()
