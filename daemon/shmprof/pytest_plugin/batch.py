"""The windows that wait to be sent to the daemon."""

from typing import Any

from shmprof.control.batches import BatchSender
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.windows import Command

_MOST_WINDOWS = 64
_MOST_SECONDS = 1.0

Outcomes = list[ShmprofError | None]


class Batch:
    """
    Owns a connection of its own, on pytest's main thread. The daemon saves one batch while the next
    fills. Each method returns an outcome for every window of which that has become known.
    """

    def __init__(self, socket: str | None) -> None:
        self._socket = socket
        self._sender: BatchSender | None = None
        self._command = Command()
        self._windows: list[dict[str, Any]] = []
        self._sent = 0

    def add(self, command: Command, window: dict[str, Any]) -> Outcomes:
        self._command = command
        self._windows.append(window)
        age = window["stopped_at"] - self._windows[0]["started_at"]
        is_due = len(self._windows) >= _MOST_WINDOWS or age >= _MOST_SECONDS
        return self._wait() + self._send() if is_due else []

    def finish(self) -> Outcomes:
        outcomes = self._wait() + self._send() + self._wait()
        self._close()
        return outcomes

    def _send(self) -> Outcomes:
        windows, self._windows = self._windows, []
        try:
            if windows:
                self._sender = self._sender or BatchSender(self._socket)
                self._sender.send(self._command, windows)
                self._sent = len(windows)
        except ShmprofError as error:
            self._close()
            return [error] * len(windows)
        return []

    def _wait(self) -> Outcomes:
        count, self._sent = self._sent, 0
        try:
            if self._sender:
                self._sender.wait()
        except ShmprofError as error:
            self._close()
            return [error] * count
        return [None] * count

    def _close(self) -> None:
        if self._sender:
            self._sender.close()
        self._sender = None
