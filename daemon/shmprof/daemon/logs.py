"""The log of a process that runs as a service."""

import logging
import os

from shmprof.protocol.text import printable

_PRIORITIES = {logging.ERROR: 3, logging.WARNING: 4}


class _Formatter(logging.Formatter):
    """Writes one line per record. journald adds the time, and reads a leading <N> as priority."""

    def __init__(self) -> None:
        super().__init__()
        status = os.fstat(2)
        self._to_journal = os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"

    def format(self, record: logging.LogRecord) -> str:
        text = printable(super().format(record))
        if self._to_journal:
            return f"<{_PRIORITIES.get(record.levelno, 6)}>{text}"
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {level}{text}"


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
