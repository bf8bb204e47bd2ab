"""What this process's files have counted lately, for a test runner that reports that itself."""

import os

from shmprof.client import _native, attachment

_WORD_SIZE = 8


class Changes:
    """Owns a copy of each file's words. One thread may use it."""

    def __init__(self) -> None:
        self._saved: dict[bytes, tuple[_native.Handle | None, bytearray]] = {}
        self._table: object = None
        self._known = 0
        self._forks = 0
        os.register_at_fork(before=self._count_fork)

    def _count_fork(self) -> None:
        self._forks += 1

    def company(self) -> object:
        """A value that changes before any other process or module begins to count."""
        return _native.company(), _native.attachment(), attachment.current(), self._forks

    begin_round = staticmethod(_native.begin_round)

    @staticmethod
    def are_whole() -> bool:
        """Branches are not among the words."""
        settings, files = attachment.current()
        return bool(settings and files and not settings[1])

    def take(self) -> tuple[dict[bytes, bytes], list[bytes]]:
        """
        Since the last call: pairs of a slot and its gain, by the key of each file's manifest. Also
        the keys of the files that are new.
        """
        table, new = attachment.current()[1], []
        if table is not self._table:
            self._table, self._known = table, 0
        for file in table.opened[self._known :] if table else ():
            self._known += 1
            if (described := _native.describe_module(file.handle)) and described[
                0
            ] not in self._saved:
                new.append(described[0])
                self._saved[described[0]] = file.handle, bytearray(described[1] * _WORD_SIZE)
        take = _native.take_changes
        return {key: gain for key, pair in self._saved.items() if (gain := take(*pair))}, new
