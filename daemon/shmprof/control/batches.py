"""Sending windows that a test runner has counted itself, without waiting for the daemon."""

from typing import Any

from shmprof.control.exchange import Exchange, request_for
from shmprof.control.operations import DEFAULT_TIMEOUT
from shmprof.protocol.fields import pack
from shmprof.protocol.windows import Command
from shmprof.transport import address, channel


class BatchSender(Exchange):
    """
    Owns a connection, on which at most one batch has not been answered. One thread may use it.
    """

    def __init__(self, socket: str | None) -> None:
        super().__init__(*address.connect(socket, DEFAULT_TIMEOUT))
        self._is_waiting = False

    def send(self, command: Command, windows: list[dict[str, Any]]) -> None:
        """Call `wait` first."""
        request = request_for("record", command=command.to_fields())
        with self._exchange(request._replace(payload=pack({"windows": windows}))):
            self._is_waiting = True

    def wait(self) -> None:
        """Raises ShmprofError if the last batch was not saved."""
        if self._is_waiting:
            self._is_waiting = False
            with self._exchange(None):
                self._read_answer(channel.receive(self._connection))
