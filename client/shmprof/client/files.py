"""
One version of one source file, and its module in the region.

A file is identified by its path and the SHA-256 of its text. It takes about 16 bytes of shared
memory for each line, and with branches 160 more for each line with code. Up to five times that is
reserved, and a memfd allocates only the pages in use. The first four files take at least 8 KiB
each, and 64 KiB more with branches. So does each that is imported in a supplied region, or by a
child in a pool's seat.

The import that finds the region full waits for the daemon to grant a larger one, for at most
SHMPROF_TIMEOUT. After a failure the process does not ask again for a minute.
"""

import os
from types import CodeType

from shmprof.client import _native
from shmprof.client.body import file_body
from shmprof.client.bytecode import fingerprint, lines_leading_to
from shmprof.protocol.outline import COUNTS, ROUNDS, Slots, direct_lines, own_lines, walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection


class SourceFile:
    __slots__ = (
        "_count",
        "_fingerprints",
        "_functions",
        "_import_lines",
        "_lines",
        "_module",
        "handle",
    )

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
        lines, self._functions, self._count = _native.outline(module, source)
        self._lines = len(lines)
        self._module: CodeType | None = module
        self._fingerprints: Collection[int] = ()
        self._import_lines: Collection[int] = ()
        body = file_body(path, top, digest, lines, self._functions, self._count)
        segment, words = COUNTS if counts else ROUNDS, Slots.count(self._lines, self._count)
        with_arcs = max(lines.count(1), 1) if branch else 0
        self.handle = _native.open_module(os.fsencode(path), body, segment, words, with_arcs)

    @property
    def _slots(self) -> Slots:
        return Slots(self._lines, self._count)

    def condense(self) -> None:
        """Keep what is needed of the code, and let go of it."""
        if module := self._module:
            self._fingerprints = {fingerprint(code) for code, _ in walk(module)}
            self._import_lines = direct_lines(module)
            self._module = None

    def has(self, code: CodeType) -> bool:
        self.condense()
        return fingerprint(code) in self._fingerprints

    def adopt(self, outer: CodeType) -> None:
        """From now on the code, and all that is nested in it, counts here."""
        _native.adopt(outer, self.handle, self._lines, self._functions, self._count)

    def _mark_unknown(self, lines: "Collection[int]") -> None:
        slots = self._slots.unknown
        for line in lines:
            if line < len(slots):
                _native.mark(self.handle, slots[line])

    def mark_imported(self) -> None:
        """Its import was not seen."""
        self.condense()
        self._mark_unknown(self._import_lines)

    def mark_running(self, code: CodeType, offset: int) -> None:
        """The start of this code was not seen, nor its way to the instruction at `offset`."""
        lines = lines_leading_to(code, offset)
        last, in_classes = max(lines, default=0), direct_lines(code) - own_lines(code)
        self._mark_unknown(lines | {line for line in in_classes if line < last})
        if (number := _native.function_number(code, self._functions)) >= 0:
            _native.mark(self.handle, self._slots.was_running[number])

    def mark_replaced(self) -> None:
        """The process runs an earlier version."""
        self._mark_unknown(self._slots.ran)
