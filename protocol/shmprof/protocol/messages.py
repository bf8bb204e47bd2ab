"""The messages on the daemon's socket. docs/protocol.md says who sends what, and when."""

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
