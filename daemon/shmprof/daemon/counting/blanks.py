"""Regions that are made ahead, while processes of one size attach in quick succession."""

import contextlib
import os
import time
from typing import NamedTuple

from shmprof.daemon.state.backings import spare_size
from shmprof.daemon.state.region import open_for_writer
from shmprof.protocol.region import MOST_FILLED, REGION_NAME
from shmprof.transport.descriptor import Descriptor
from shmprof.transport.memory import create_memfd

# Blanks belong to no user, so their descriptors come out of those that the quotas keep back.
_MOST_SIZES = 4
_SECONDS_KEPT = 0.5


class Blank(NamedTuple):
    """A memfd that nobody has seen. Whoever takes it owns both descriptors."""

    file: Descriptor
    granted: Descriptor
    size: int
    inode: int


class Blanks:
    """Owns a blank for each size that is in demand. Only the event loop may use it."""

    def __init__(self) -> None:
        self.ready: dict[int, Blank] = {}  # by the bytes that count against a quota
        self._asked_at: dict[int, float] = {}  # the latest comes last

    def note_demand(self, charge: int) -> None:
        """Call this after an answer has been sent, since it may take the time to make a blank."""
        now, before = time.monotonic(), self._asked_at.pop(charge, None)
        self._asked_at[charge] = now
        if len(self._asked_at) > _MOST_SIZES:
            self._drop(next(iter(self._asked_at)))
        if before and now - before < _SECONDS_KEPT and charge not in self.ready:
            with contextlib.suppress(OSError):  # an ordinary grant will report it
                self.ready[charge] = _make(charge)

    def expire(self) -> None:
        earliest = time.monotonic() - _SECONDS_KEPT
        for charge in [one for one, moment in self._asked_at.items() if moment < earliest]:
            self._drop(charge)

    def close(self) -> None:
        for charge in list(self._asked_at):
            self._drop(charge)

    def _drop(self, charge: int) -> None:
        del self._asked_at[charge]
        if blank := self.ready.pop(charge, None):
            blank.granted.close()
            blank.file.close()


def _make(charge: int) -> Blank:
    size = charge + spare_size("memfd", charge)
    with contextlib.ExitStack() as undo:
        file = undo.enter_context(create_memfd(REGION_NAME, size))
        if charge <= MOST_FILLED:  # which spares the process a fault for each page
            os.pwrite(file.fileno(), bytes(charge), 0)
        blank = Blank(file, open_for_writer(file), size, os.fstat(file.fileno()).st_ino)
        undo.pop_all()
    return blank
