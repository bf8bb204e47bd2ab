"""The bodies of this client's manifests, which docs/protocol.md describes."""

import os
import sys

from shmprof.protocol.outline import PYTHON_BODY_VERSION, Outline


def _pack(value: object) -> bytes:
    """msgpack, with every length and number in four bytes."""
    if isinstance(value, bool):
        return b"\xc3" if value else b"\xc2"
    if isinstance(value, int):
        return b"\xce" + value.to_bytes(4)
    if isinstance(value, str):
        value = value.encode(errors="backslashreplace")
        return b"\xdb" + len(value).to_bytes(4) + value
    if isinstance(value, bytes | bytearray):
        return b"\xc6" + len(value).to_bytes(4) + value
    if isinstance(value, dict):
        pairs = (_pack(key) + _pack(item) for key, item in value.items())
        return b"\xdf" + len(value).to_bytes(4) + b"".join(pairs)
    assert isinstance(value, list | tuple)
    return b"\xdd" + len(value).to_bytes(4) + b"".join(map(_pack, value))


def _body(**fields: object) -> bytes:
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return _pack({"version": PYTHON_BODY_VERSION, "python": python, **fields})


def process_body(roots: tuple[str, ...] | None) -> bytes:
    return _body() if roots is None else _body(roots=[os.fsencode(root) for root in roots])


def file_body(path: str, top: str, digest: bytes, outline: Outline) -> bytes:
    """It names the source by its hash. The text itself may hold secrets, and stays where it is."""
    place = {"path": os.fsencode(path), "top": os.fsencode(top)}
    return _body(**place, digest=digest, lines=outline.lines, functions=outline.functions)
