"""
A script's manifest names the folder that it was deployed to, so each release's folder makes a new
build of an unchanged file. A template is such a manifest with the folder cut out, which all those
builds share. Filling it in gives the manifest again, byte for byte.

A template is a frame (see profile/frame.py) with the magic SHMPROFT and version 1.
"""

import hashlib
import re
from typing import NamedTuple

from shmprof.profile.frame import Frame
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.manifest import Manifest

_FRAME = Frame(b"SHMPROFT", 1, "template")
_BYTES = b"\xc6"  # starts a msgpack byte string whose size has four bytes
_MOST_GAPS = 16


class Filling(NamedTuple):
    """The hash of a build's template, and the folder that goes into it."""

    template: str
    folder: bytes


def _start(size: int) -> bytes:
    return _BYTES + size.to_bytes(4)


def cut_out(manifest: Manifest, folder: bytes) -> tuple[Filling, bytes] | None:
    """Gives the template too. None if the manifest is not written in a way that allows one."""
    body = bytes(manifest.body())
    parts = re.split(b"(?s)" + _BYTES + b"(....)" + re.escape(folder), body)
    rests = [int.from_bytes(size) - len(folder) for size in parts[1::2]]
    head = manifest.data[: manifest.body_at].removesuffix(_start(len(body)))
    if not 0 < len(rests) <= _MOST_GAPS or min(rests) < 0 or len(head) == manifest.body_at:
        return None
    template = _FRAME.encode({"head": head, "pieces": parts[::2], "rests": rests})
    return Filling(hashlib.sha256(template).hexdigest()[:32], folder), template


def fill_in(template: bytes, folder: bytes) -> bytes:
    """Each gap is the start of a byte string, whose rest begins the next piece."""
    fields = _FRAME.decode(template)
    pieces, rests = fields.list_of("pieces", bytes), fields.list_of("rests", int)
    if len(pieces) != len(rests) + 1 or len(rests) > _MOST_GAPS or max(rests, default=0) >> 31:
        raise MalformedError("a template's gaps do not lie between its pieces")
    gaps = [_start(rest + len(folder)) + folder for rest in rests]
    body = b"".join(gap + piece for gap, piece in zip([b"", *gaps], pieces, strict=True))
    return fields.get("head", bytes) + _start(len(body)) + body
