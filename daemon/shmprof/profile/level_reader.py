"""Reads a level from a region, and finds out which of its processes still run."""

import struct
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from shmprof.profile.levels import MOST_ENDED, Keep, Levels, Value, reduced
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.region import (
    FIRST_HOLDER_BYTE,
    HOLDER_PID_BITS,
    LEVEL_ROWS,
    WORD_SIZE,
    WRITER_BYTE,
    Entry,
    Header,
)

_ROW = struct.Struct("<QdQQdQ")
_LEVEL_SIZE = WORD_SIZE + LEVEL_ROWS * _ROW.size
_HOLDER_LIMIT = 1 << 62
_ATTEMPTS = 100


class _Row(NamedTuple):
    holder: int
    number: float
    time: int
    ended: int
    ended_number: float
    ended_time: int

    @property
    def value(self) -> Value:
        return Value(self.holder % (1 << HOLDER_PID_BITS), self.number, self.time)


class File(Protocol):
    def bytes(self, offset: int, size: int) -> bytes: ...

    def is_locked(self, byte: int) -> bool: ...


class LevelReader:
    """For one reading of one region. It looks at each process once, so all its levels agree."""

    def __init__(self, file: File, header: Header | None, entries: Sequence[Entry]) -> None:
        self._file, self._header, self._entries = file, header, entries
        self._running: dict[int, bool] = {}

    def read(self, entry: Entry, keep: Keep) -> Levels:
        *earlier, latest = self._rows(entry, MOST_ENDED if keep == Keep.EACH else 0)
        if keep == Keep.EACH:
            ended = [row.value for row in earlier if row.holder]
        else:
            ended = [Value(0, latest.ended_number, latest.ended_time)] if latest.ended else []
        own = (latest.value,) if latest.holder else ()
        levels = Levels(keep, own, reduced(keep, ended), latest.ended)
        if not own or self._is_running(latest.holder):
            return levels
        # It may have set its value again between that reading and its end.
        last = self._rows(entry, 0)[-1]
        if last.holder == latest.holder:
            levels = Levels(keep, (last.value,), levels.ended, levels.ended_count)
        return levels.all_ended()

    def _rows(self, entry: Entry, before: int) -> list[_Row]:
        """The latest row comes last. Its turn is read first, so the row is complete."""
        if entry.words * WORD_SIZE < _LEVEL_SIZE or entry.live % WORD_SIZE:
            raise MalformedError("a gauge has fewer words than it needs")
        for _ in range(_ATTEMPTS):
            turn = int.from_bytes(self._file.bytes(entry.live, WORD_SIZE), "little")
            data = self._file.bytes(entry.live, _LEVEL_SIZE)
            # Later processes have not come round to these rows yet.
            if int.from_bytes(data[:WORD_SIZE], "little") - turn < (LEVEL_ROWS - before) // 2:
                break
        else:
            raise MalformedError("a gauge changes hands too fast to be read")
        places = (WORD_SIZE + at % LEVEL_ROWS * _ROW.size for at in range(turn - before, turn + 1))
        rows = [_Row._make(_ROW.unpack_from(data, place)) for place in places]
        return rows[-turn:] if turn else [_Row(0, 0.0, 0, 0, 0.0, 0)]

    def _is_running(self, holder: int) -> bool:
        """
        A holder's own lock is gone if it has closed the descriptor. The writer's lock outlasts
        that, but speaks for one process only if no child counts in the region.
        """
        if holder not in self._running:
            self._running[holder] = holder < _HOLDER_LIMIT and (
                self._file.is_locked(FIRST_HOLDER_BYTE + holder)
                or (self._is_alone(holder) and self._file.is_locked(WRITER_BYTE))
                or _is_visible(holder)
            )
        return self._running[holder]

    def _is_alone(self, holder: int) -> bool:
        header = self._header
        if not header or header.seats or header.pid != holder % (1 << HOLDER_PID_BITS):
            return False
        return len({entry.key for entry in self._entries}) == len(self._entries)


def _is_visible(holder: int) -> bool:
    """Whether a process with that pid and that start runs in the reader's pid namespace."""
    start, pid = divmod(holder, 1 << HOLDER_PID_BITS)
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return False
    return fields[19:20] == [b"%d" % start] and fields[0] not in (b"Z", b"X")
