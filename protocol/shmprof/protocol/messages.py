"""
The messages on the daemon's socket. docs/protocol.md has those with which a process attaches, and
docs/control.md has a client that sends one of the others. Those need the role "control".

A request is one msgpack map in one packet. The answer is one map of up to 64 KiB, with at most one
SCM_RIGHTS descriptor. Strings are UTF-8, times are floats in seconds since 1970, no integer is
negative, and nil means absent. Ignore fields that you do not know. Every request has:

    op              one of the requests below
    version, role   1 and "control". Only a connection's first request needs them.
    select          a map with any of `name`, `labels` (a map), `pid`, `build` (in hex) and
                    `window`. It may be empty.

    Request     Its other fields            The answer's `op`, and what it holds
    snapshot    see below                   payload: a snapshot file
    ps                                      payload: a Listing (processes.py)
    status                                  payload: a Status (status.py)
    forget                                  forgotten: the number of `series`
    start       optional restart, command   window: the fields of a Window (windows.py)
    stop                                    window
    record      command                     done
    windows                                 payload: a map with the list `windows`
    cut         cursor, place, host         cut: `is_new`
    pending     cursor                      payload: a delta (cursors.py), or an empty map
    delivered   id                          done
    hold        place                       done
    drop        cursor                      done

The classes that are named here define their fields, and record.py says how they become maps.
windows.py and cursors.py also give the rules of their requests. `snapshot` has optional fields:

    format    only manifests of this format: "llvm", "gcov", "go", "python" or "metric"
    known     a list of builds, whose manifests the answer leaves out
    stamps    true to get the time at which each counter last counted
    windows   true to get the caller's stopped windows

A `payload` answer comes with a descriptor. Read it from offset 0 to its end, and close it. The
daemon empties it at your next request or when you disconnect, so read it first. Apart from a
snapshot file, a payload is one msgpack map.

Any request can be answered by `error`, with a `message` for people and Linux's `errno`. A daemon
that turns a connection away sends one and closes, so after a failed send, still receive.

    EACCES            this user may not connect
    EPERM             this socket can only attach
    EPROTONOSUPPORT   the daemon is too old for the version
    ENOSYS            the daemon is too old for the `op`
    EINVAL            the request is malformed
    EMSGSIZE          the request is too long
    ENOENT            there is no such window or cursor
    EEXIST            the window is open
    EALREADY          the window has been stopped
    ENOTSUP           the `pid` is that of a child which shares its counters with earlier children
    EBUSY             the last answer has not been read
    ENOSPC            the state directory cannot be written or is damaged
    EDQUOT, EFBIG, EMFILE, ENOMEM
                      one of the daemon's limits, which the message names
"""

import struct
from enum import StrEnum
from typing import NamedTuple

from shmprof.protocol.errors import MalformedError, RefusedError, VersionError
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.region import KEY_SIZE

PROTOCOL_VERSION = 1
MAX_MESSAGE = 65536
MAX_MODULES = 2048

CLAIM = struct.Struct(f"<{KEY_SIZE}sQ")


class Role(StrEnum):
    ATTACH = "attach"
    CONTROL = "control"


class Claim(NamedTuple):
    """A client's key for a manifest. Keys are valid only among the processes of one owner."""

    key: bytes
    manifest_size: int


def request(role: Role, op: str, **fields: object) -> bytes:
    """Encode a client's message. Any of them can be a connection's first."""
    return pack({"op": op, "version": PROTOCOL_VERSION, "role": role.value, **fields})


def reply(op: str, **fields: object) -> bytes:
    return pack({"op": op, **fields})


def refusal(error: RefusedError) -> bytes:
    return reply("error", errno=error.errno, message=str(error))


def parse_reply(data: bytes) -> Fields:
    """Decode the daemon's answer, and raise it if it is a refusal."""
    message = Fields.unpack(data)
    if message.get("op", str) == "error":
        raise RefusedError(message.get("errno", int), message.get("message", str))
    return message


def parse_role(first: Fields) -> Role:
    version = first.get("version", int)
    if not 1 <= version <= PROTOCOL_VERSION:
        raise VersionError("the client's protocol", version, PROTOCOL_VERSION)
    try:
        return Role(first.get("role", str))
    except ValueError:
        raise MalformedError("the role must be 'attach' or 'control'") from None


def parse_claims(message: Fields) -> list[Claim]:
    data = message.get("modules", bytes)
    if len(data) % CLAIM.size or len(data) > MAX_MODULES * CLAIM.size:
        raise MalformedError(f"'modules' must list up to {MAX_MODULES} whole claims")
    return [Claim(*claim) for claim in CLAIM.iter_unpack(data)]
