"""Requests and answers on one control connection."""

import contextlib
import os
import socket as sockets
from collections.abc import Iterator
from typing import NamedTuple

from shmprof.protocol import messages
from shmprof.protocol.errors import MalformedError, ShmprofError
from shmprof.protocol.source import Selector
from shmprof.transport import channel
from shmprof.transport.memory import create_memfd, read_payload


class Request(NamedTuple):
    message: bytes
    payload: bytes = b""


class Exchange:
    """Owns a connection to the daemon. Its subclasses say who may use it."""

    def __init__(self, connection: sockets.socket, path: str) -> None:
        self._connection = connection
        self.path = path

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def _exchange(self, request: Request | None) -> Iterator[None]:
        """
        Send a request, if any, whose answer the block receives. If the block is interrupted, close
        the connection, since the late answer would otherwise be taken for that of the next request.
        """
        try:
            # A daemon that refuses a connection may close it before we send. Its answer says why.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                if request:
                    _send(self._connection, request)
            yield
        except ShmprofError:
            raise
        except OSError as error:
            self.close()
            reason = error.strerror or str(error) or "timed out"
            raise ShmprofError(
                f"the daemon at {self.path} did not answer: {reason}",
                "Check that it is running and not stopped, and see its log.",
            ) from error
        except BaseException:
            self.close()
            raise

    def _read_answer(self, packet: channel.Packet) -> bytes:
        """Return the payload, or the answer itself if it has none. Always closes descriptors."""
        try:
            if not packet.data:
                raise ConnectionError("it closed the connection")
            if messages.parse_reply(packet.data).get("op", str) != "payload":
                return packet.data
            if not packet.descriptors:
                raise MalformedError("its answer came without a payload")
            return read_payload(packet.descriptors[0])
        except MalformedError as error:
            raise ShmprofError(
                f"{self.path} does not answer as a shmprof daemon does: {error.cause}",
                "Check the socket's path.",
            ) from error
        finally:
            for descriptor in packet.descriptors:
                descriptor.close()


def request_for(op: str, selector: Selector | None = None, **fields: object) -> Request:
    select = (selector or Selector()).to_fields()
    return Request(messages.request(messages.Role.CONTROL, op, select=select, **fields))


def _send(connection: sockets.socket, request: Request) -> None:
    if not request.payload:
        channel.send(connection, request.message)
        return
    with create_memfd("shmprof-request", len(request.payload)) as payload:
        os.pwrite(payload.fileno(), request.payload, 0)
        channel.send(connection, request.message, payload)
