"""
The bodies of this client's manifests, which shmprof.protocol.outline describes. They are msgpack,
with every length and number in four bytes.
"""

import os
import sys

from shmprof.protocol.outline import PYTHON_BODY_VERSION

_MAP, _ARRAY, _NUMBER = b"\xdf", b"\xdd", b"\xce"


def _word(text: str) -> bytes:
    return b"\xdb" + len(text).to_bytes(4) + text.encode()


def _bytes(value: bytes) -> bytes:
    return b"\xc6" + len(value).to_bytes(4) + value


def _start(more_fields: int) -> bytes:
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    head = _MAP + (2 + more_fields).to_bytes(4)
    version = _word("version") + _NUMBER + PYTHON_BODY_VERSION.to_bytes(4)
    return head + version + _word("python") + _word(python)


_FILE_FIELDS = [_word(name) + b"%b" for name in ("path", "top", "digest", "lines", "functions")]
_FILE = _start(len(_FILE_FIELDS)) + b"".join(_FILE_FIELDS)


def process_body(roots: tuple[str, ...] | None) -> bytes:
    if roots is None:
        return _start(0)
    paths = b"".join(_bytes(os.fsencode(root)) for root in roots)
    return _start(1) + _word("roots") + _ARRAY + len(roots).to_bytes(4) + paths


def file_body(
    path: str, top: str, digest: bytes, lines: bytes, functions: bytes, count: int
) -> bytes:
    """
    `functions` are packed already. The body names the source by its hash. The text itself may hold
    secrets, and stays where it is.
    """
    fields = map(_bytes, (os.fsencode(path), os.fsencode(top), digest, lines))
    return _FILE % (*fields, _ARRAY + count.to_bytes(4) + functions)
