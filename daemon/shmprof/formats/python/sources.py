"""Python source files as the reader finds them on disk."""

import os
import warnings
from collections.abc import Iterator
from hashlib import sha256

from shmprof.formats.python.module import SourceFile
from shmprof.protocol.outline import Outline

_NOT_SOURCE = {"__pycache__", "site-packages", "dist-packages", "node_modules"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
# A snapshot can name any path.
_LARGEST = 64 << 20


def read_text(path: str) -> bytes | None:
    try:
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST:
            with open(path, "rb") as file:
                return file.read()
    except OSError:
        pass
    return None


def digest_of(path: str) -> bytes | None:
    text = read_text(path)
    return None if text is None else sha256(text).digest()


def files_below(root: str) -> Iterator[str]:
    """But for hidden ones and those of environments. A link's file counts where it really is."""
    if os.path.isfile(root):
        yield root
    for top, directories, names in os.walk(root):
        directories[:] = [
            name
            for name in directories
            if not name.startswith(".")
            and name not in _NOT_SOURCE
            and not any(os.path.exists(os.path.join(top, name, one)) for one in _ENVIRONMENT_MARKS)
        ]
        paths = (os.path.join(top, name) for name in names if not name.startswith("."))
        yield from (path for path in paths if path.endswith(".py") and not os.path.islink(path))


def levels_of_package(path: str) -> int:
    """How many of the directories above a file, one after the other, are packages."""
    levels, directory = 0, os.path.dirname(os.path.abspath(path))
    while directory != "/" and os.path.isfile(os.path.join(directory, "__init__.py")):
        levels, directory = levels + 1, os.path.dirname(directory)
    return levels


def never_run(recorded: str, path: str) -> SourceFile | None:
    """The file at `path`, with all counts at zero, or with no lines if it cannot be parsed."""
    if (text := read_text(path)) is None:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            outline = Outline(compile(text, path, "exec", dont_inherit=True), text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        outline = None
    return SourceFile.never_run(recorded, sha256(text).digest(), outline)
