"""One client's socket, as an awaitable stream of messages."""

import asyncio
import contextlib
import errno
import fcntl
import socket
import termios
from collections.abc import Callable
from typing import NamedTuple

from shmprof.daemon.state.database import StateError
from shmprof.protocol.errors import MalformedError, RefusedError, ShmprofError, VersionError
from shmprof.protocol.fields import Fields
from shmprof.transport import channel
from shmprof.transport.descriptor import Descriptor
from shmprof.transport.memory import is_sealed_memfd

# This exceeds what a client can queue, so one iteration of the loop reads all waiting messages.
_BURST = 512


class Message(NamedTuple):
    """Whoever receives it owns the descriptor: a sealed memfd, a socket, or None."""

    op: str
    fields: Fields
    pid: int
    descriptor: Descriptor | None


class Connection:
    """
    Owns a client's socket. Only the event loop may use it. It calls add_reader itself, because
    uvloop's transports drop passed descriptors and reject SOCK_SEQPACKET.
    """

    def __init__(
        self,
        client: socket.socket,
        max_message: int,
        discard: Callable[[list[Descriptor]], bool],
        may_peek: bool,
    ) -> None:
        """
        `discard` closes descriptors elsewhere, and returns whether it can take more. We may peek
        only at a socket that we accepted. One that a client passed can have a peek offset.
        """
        self.may_peek = may_peek
        self._discard = discard
        self._socket = client
        self._max_message = max_message
        self._is_cut_off = False
        self._burst = 0
        self._resumed = asyncio.Event()  # clear before the session starts and while it waits

    def fileno(self) -> int:
        return self._socket.fileno()

    def peek(self) -> channel.Packet | None:
        """The packet that `receive` will get next, if any. One with descriptors is `too_long`."""
        try:
            packet = channel.peek(self._socket, self._max_message)
        except BlockingIOError:
            return None
        if packet.descriptors:  # the sender has turned its credentials off
            self._discard(packet.descriptors)
            return packet._replace(descriptors=[], too_long=True)
        return packet

    def skip(self) -> None:
        """Drop the packet that `peek` gave, which must have no descriptors."""
        with contextlib.suppress(OSError):
            self._socket.recv(1, socket.MSG_DONTWAIT)

    async def read_queued(self) -> None:
        """
        Wait until the session has run for the messages that are queued now. It reads them all in
        one go unless a request has to wait, which `announce` does only for admission.
        """
        if not self._resumed.is_set() and self._has_queued():
            await self._resumed.wait()

    def _has_queued(self) -> bool:
        return any(fcntl.ioctl(self._socket.fileno(), termios.FIONREAD, bytes(4)))

    async def receive(self) -> Message | None:
        """Return None once the client has closed. The connection stays usable after an error."""
        if self._is_cut_off:
            return None
        packet = await self._next_packet()
        descriptors = packet.descriptors
        try:
            if not packet.data:
                return None
            if packet.too_long:
                raise RefusedError(
                    errno.EMSGSIZE,
                    f"a message has more than {self._max_message} bytes",
                    "Instrument fewer libraries, or raise limits.message_size.",
                )
            fields = Fields.unpack(packet.data)
            op = fields.get("op", str)
            if len(descriptors) > 1 or not all(map(_is_harmless, descriptors)):
                raise MalformedError("a message may carry one sealed memfd or one socket")
            return Message(op, fields, packet.pid, descriptors.pop() if descriptors else None)
        finally:
            if descriptors and not self._discard(descriptors):
                self._is_cut_off = True

    async def _next_packet(self) -> channel.Packet:
        self._burst += 1
        if self._burst > _BURST:
            self._burst = 0
            self._resumed.clear()
            await asyncio.sleep(0)
        while True:
            self._resumed.set()
            try:
                return channel.receive(self._socket, self._max_message, socket.MSG_DONTWAIT)
            except BlockingIOError:
                self._burst = 0
                self._resumed.clear()
                await self._readable()

    async def _readable(self) -> None:
        loop = asyncio.get_running_loop()
        ready = asyncio.Event()
        loop.add_reader(self._socket.fileno(), ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self._socket.fileno())

    def send(self, data: bytes, descriptor: Descriptor | None = None) -> bool:
        """Never blocks. If the client does not read its replies, the reply is dropped."""
        try:
            channel.send(self._socket, data, descriptor, socket.MSG_DONTWAIT)
        except OSError:
            return False
        return True

    def has_unread_reply(self) -> bool:
        return any(fcntl.ioctl(self._socket.fileno(), termios.TIOCOUTQ, bytes(4)))

    def require_reader(self) -> None:
        """Refuse while a reply is unread, since the kernel limits our descriptors in flight."""
        if self.has_unread_reply():
            raise RefusedError(errno.EBUSY, "the last answer has not been read", "Read it first.")

    def stop_receiving(self) -> None:
        """Later sends fail at once, and `receive` ends after what is queued."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)

    def close(self) -> None:
        """Queued messages can carry descriptors, so a socket with any is closed in a thread."""
        self.stop_receiving()
        self._resumed.set()
        with contextlib.suppress(OSError):  # most that are refused have only a request queued
            packet = self.peek() if self.may_peek and self._has_queued() else None
            if packet and not packet.too_long:
                self.skip()
        if self._has_queued():
            self._discard([Descriptor(self._socket.detach())])
        self._socket.close()


def as_refusal(error: ShmprofError | OSError) -> RefusedError:
    if isinstance(error, RefusedError):
        return error
    if isinstance(error, OSError):
        cause = f"the daemon failed: {error.strerror or error}"
        return RefusedError(error.errno or errno.EIO, cause, "See its log.")
    codes = {VersionError: errno.EPROTONOSUPPORT, StateError: errno.ENOSPC}
    return RefusedError(codes.get(type(error), errno.EINVAL), error.cause, error.remedy)


def as_socket(descriptor: Descriptor) -> socket.socket | None:
    """Wrap a connected SOCK_SEQPACKET Unix socket, or return None. Only one may close the fd."""
    try:
        candidate = socket.socket(fileno=descriptor.fileno())
    except OSError:
        return None
    if (candidate.family, candidate.type) == (socket.AF_UNIX, socket.SOCK_SEQPACKET):
        with contextlib.suppress(OSError):
            candidate.getpeername()
            return candidate
    candidate.detach()
    return None


def _is_harmless(descriptor: Descriptor) -> bool:
    if is_sealed_memfd(descriptor):
        return True
    view = as_socket(descriptor)
    return view is not None and view.detach() >= 0
