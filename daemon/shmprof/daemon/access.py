"""Identifies the user behind a connection, and decides which profiles they may see."""

import array
import ctypes
import errno
import os
import socket
from dataclasses import dataclass

from shmprof.daemon.config import Access
from shmprof.protocol.errors import RefusedError
from shmprof.transport.channel import CREDENTIALS

_SO_PEERGROUPS = 59
_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Peer:
    """
    The user who connected, as the kernel reports it. Passing the socket on does not change it.
    """

    uid: int
    sees_all: bool

    @property
    def scope(self) -> int | None:
        """The uid whose profiles this peer may access, or None if it may access all."""
        return None if self.sees_all else self.uid


def identify(connection: socket.socket, access: Access) -> Peer:
    raw = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, CREDENTIALS.size)
    _, uid, gid = CREDENTIALS.unpack(raw)
    uses_groups = access.groups or access.admin_group is not None
    groups = {gid, *_supplementary_groups(connection)} if uses_groups else set()
    sees_all = uid == 0 or access.admin_group in groups
    is_open = access.users is None and access.groups is None
    is_listed = uid in (access.users or ()) or not groups.isdisjoint(access.groups or ())
    if not (is_open or is_listed or sees_all or uid == os.geteuid()):
        raise RefusedError(
            errno.EACCES,
            f"user {uid} may not use this daemon",
            "Ask for it to be added under [access] in the daemon's config.",
        )
    return Peer(uid, sees_all)


def _supplementary_groups(connection: socket.socket) -> list[int]:
    """Calls libc directly, because Python's getsockopt returns at most 256 groups."""
    size = ctypes.c_uint32(0)
    arguments = (connection.fileno(), socket.SOL_SOCKET, _SO_PEERGROUPS)
    _libc.getsockopt(*arguments, None, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    if _libc.getsockopt(*arguments, buffer, ctypes.byref(size)):
        return []
    return array.array("I", buffer.raw).tolist()
