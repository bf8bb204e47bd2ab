"""One version of one source file, and its module in the region."""

import os
from types import CodeType

from shmprof.client import _native
from shmprof.client.body import file_body
from shmprof.client.bytecode import fingerprint, lines_leading_to
from shmprof.protocol.outline import COUNTS, ROUNDS, Outline, Slots, direct_lines, own_lines, walk


class SourceFile:
    def __init__(
        self,
        path: str,
        top: str,
        source: bytes,
        digest: bytes,
        module: CodeType,
        branch: bool,
        counts: bool,
    ) -> None:
        outline = Outline(module, source)
        self._slots = Slots(len(outline.lines), len(outline.functions))
        self._functions = {
            (first, name.rpartition(".")[2]): number
            for number, (name, first, _, _) in enumerate(outline.functions)
        }
        self._module: CodeType | None = module
        self._fingerprints: set[int] = set()
        self._import_lines: set[int] = set()
        lines = max(outline.lines.count(1), 1) if branch else 0
        body = file_body(path, top, digest, outline)
        segment, words = COUNTS if counts else ROUNDS, self._slots.total
        self.handle = _native.open_module(os.fsencode(path), body, segment, words, lines)

    def condense(self) -> None:
        """Keep what is needed of the code, and let go of it."""
        if module := self._module:
            self._fingerprints = {fingerprint(code) for code, _ in walk(module)}
            self._import_lines = direct_lines(module)
            self._module = None

    def has(self, code: CodeType) -> bool:
        self.condense()
        return fingerprint(code) in self._fingerprints

    def _number_of(self, code: CodeType) -> int | None:
        number = self._functions.get((code.co_firstlineno, code.co_name))
        if number is None and not code.co_name.startswith("<"):  # a decorator may have renamed it
            return self._functions.get((code.co_firstlineno, code.co_qualname.rpartition(".")[2]))
        return number

    def adopt(self, outer: CodeType) -> None:
        """From now on the code, and all that is nested in it, counts here."""
        lines, calls, waiting = len(self._slots.ran), self._slots.calls, self._slots.waiting
        for code, _ in walk(outer):
            number = self._number_of(code)
            slots = (-1, -1) if number is None else (calls[number], waiting[number])
            _native.assign(code, self.handle, lines, *slots, code.co_firstlineno)

    def _mark_unknown(self, lines: "set[int] | range") -> None:
        for line in lines:
            if line < len(self._slots.unknown):
                _native.mark(self.handle, self._slots.unknown[line])

    def mark_imported(self) -> None:
        """Its import was not seen."""
        self.condense()
        self._mark_unknown(self._import_lines)

    def mark_running(self, code: CodeType, offset: int) -> None:
        """The start of this code was not seen, nor its way to the instruction at `offset`."""
        lines = lines_leading_to(code, offset)
        last, in_classes = max(lines, default=0), direct_lines(code) - own_lines(code)
        self._mark_unknown(lines | {line for line in in_classes if line < last})
        if (number := self._number_of(code)) is not None:
            _native.mark(self.handle, self._slots.was_running[number])

    def mark_replaced(self) -> None:
        """The process runs an earlier version."""
        self._mark_unknown(self._slots.ran)
