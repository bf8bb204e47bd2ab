"""Reading source files, and telling whether a text is the one that was compiled."""

import contextlib
import hashlib
import os
import re
from collections.abc import Collection, Iterator

from shmprof.system.texts import MAX_TEXT_SIZE, blob_id, read_text

_NOT_SOURCE = {"__pycache__", "site-packages", "dist-packages", "node_modules"}
_ENVIRONMENT_FILES = ("pyvenv.cfg", "conda-meta")
_IN_ARCHIVE = re.compile(r"(.*\.(?:zip|pyz|whl|egg|pex))/(.+)", re.DOTALL)


def spellings(text: bytes, sizes: Collection[int]) -> Iterator[tuple[bytes, bytes]]:
    """
    The text, and then the text with the other line ends that git may give it, each after its digest
    of each of these sizes. A digest is a SHA-256 or git's id.
    """

    def digests(one: bytes) -> Iterator[tuple[bytes, bytes]]:
        return ((hashlib.sha256(one).digest() if n == 32 else blob_id(one), one) for n in sizes)

    yield from digests(text)
    other = text.replace(b"\r\n", b"\n") if b"\r\n" in text else text.replace(b"\n", b"\r\n")
    yield from digests(other)


def as_compiled(text: bytes | None, digest: bytes) -> bytes | None:
    """The text if it has this digest, perhaps after git has changed its line ends."""
    found = () if text is None else spellings(text, [len(digest)])
    return next((one for own, one in found if own == digest), None)


def read_source(path: str) -> bytes | None:
    """A path may lead into a zip file."""
    text = read_text(path)
    if text is None and (inside := _IN_ARCHIVE.fullmatch(path)) and os.path.isfile(inside[1]):
        import zipfile  # which is slow to import, and seldom needed

        # A damaged archive can fail in any of the decompressors, each with its own errors.
        with contextlib.suppress(Exception), zipfile.ZipFile(inside[1]) as archive:
            if archive.getinfo(inside[2]).file_size <= MAX_TEXT_SIZE:
                return archive.read(inside[2])
    return text


def is_listed(name: str) -> bool:
    """Whether a search for source files takes in a file or a directory of this name."""
    return not name.startswith(".") and name not in _NOT_SOURCE


def walk_sources(root: str) -> Iterator[str]:
    """The files below a directory, without hidden ones and those of environments."""
    for top, directories, names in os.walk(root):
        if top != root and not {*names, *directories}.isdisjoint(_ENVIRONMENT_FILES):
            directories.clear()
            continue
        directories[:] = filter(is_listed, directories)
        yield from (os.path.join(top, name) for name in filter(is_listed, names))
