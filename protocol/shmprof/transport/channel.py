"""One message at a time on a SOCK_SEQPACKET socket, with descriptors and the sender's pid."""

import array
import socket
import struct
from typing import NamedTuple

from shmprof.protocol.messages import MAX_MESSAGE
from shmprof.transport.descriptor import Descriptor

CREDENTIALS = struct.Struct("iII")
_CONTROL_SPACE = socket.CMSG_SPACE(CREDENTIALS.size) + socket.CMSG_SPACE(2 * 4)
# These are plain ints because arithmetic on the enum takes longer than the system call.
_NO_SIGNAL, _CLOSE_ON_EXEC = int(socket.MSG_NOSIGNAL), int(socket.MSG_CMSG_CLOEXEC)
_TRUNCATED, _CONTROL_TRUNCATED = int(socket.MSG_TRUNC), int(socket.MSG_CTRUNC)
_PEEK = int(socket.MSG_PEEK | socket.MSG_DONTWAIT) | _CLOSE_ON_EXEC


class Packet(NamedTuple):
    """The receiver owns the descriptors. No data means that the peer has closed."""

    data: bytes
    descriptors: list[Descriptor]
    pid: int
    too_long: bool


def send(
    connection: socket.socket, data: bytes, descriptor: Descriptor | None = None, flags: int = 0
) -> None:
    rights = []
    if descriptor is not None:
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [descriptor.fileno()]))]
    connection.sendmsg([data], rights, int(flags) | _NO_SIGNAL)


def receive(connection: socket.socket, limit: int = MAX_MESSAGE, flags: int = 0) -> Packet:
    """The kernel silently drops descriptors that do not fit, so callers must check the count."""
    return _receive(connection, (limit, _CONTROL_SPACE, int(flags) | _CLOSE_ON_EXEC), _TRUNCATED)


def peek(connection: socket.socket, limit: int) -> Packet:
    """
    The next packet, which stays in the queue, or BlockingIOError. The credentials leave no room for
    descriptors, so a packet with both is `too_long`.
    """
    arguments = (limit, socket.CMSG_LEN(CREDENTIALS.size), _PEEK)
    return _receive(connection, arguments, _TRUNCATED | _CONTROL_TRUNCATED)


def _receive(connection: socket.socket, arguments: tuple[int, int, int], too_long: int) -> Packet:
    try:
        data, control, result, _ = connection.recvmsg(*arguments)
    except ConnectionResetError:
        # If the peer closed without reading our message, one reset precedes its last message.
        data, control, result, _ = connection.recvmsg(*arguments)
    descriptors = []
    pid = 0
    for _, kind, content in control:
        if kind == socket.SCM_RIGHTS:
            descriptors += [Descriptor(fd) for fd in array.array("i", content)]
        elif kind == socket.SCM_CREDENTIALS and len(content) == CREDENTIALS.size:
            pid = CREDENTIALS.unpack(content)[0]
    return Packet(data, descriptors, pid, bool(result & too_long))
