"""Source files on disk, as both a link and a reader see them."""

import codecs
import hashlib
import os
import re
import stat

# A snapshot can name any path.
MAX_TEXT_SIZE = 64 << 20

# Macros and generics of Rust's standard library and of dependencies end up in a crate's own map,
# and the inline functions of the system's headers in GCC's. Go's -coverpkg can name any module,
# and its directory ends in its version wherever the module cache is, also under -trimpath.
_DEPENDENCY = re.compile(
    r"^/rustc/[0-9a-f]+/|^/usr/src/rustc-|/lib/rustlib/src/rust/"
    r"|/registry/src/[^/]+-[0-9a-f]{16}/|/git/checkouts/[^/]+-[0-9a-f]{16}/"
    r"|^/usr/include/|/sysroot/usr/include/|/include/c\+\+/(v1|\d[\d.]*)/"
    r"|/lib/gcc(-cross)?/[^/]+-linux[^/]*/\d[\d.]*/|/lib/clang/\d[\d.]*/include/"
    r"|/pkg/mod/[^@]+@v\d[^/]*/|@v\d+\.\d+\.\d+[^/]*/.*\.go$"
)


def is_dependency(path: str) -> bool:
    """Whether it belongs to a toolchain or to a package manager, and not to the user's project."""
    return bool(_DEPENDENCY.search(path))


def read_text(path: str) -> bytes | None:
    """None for anything but a readable, regular file of a sane size."""
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_TEXT_SIZE:
            with open(path, "rb", buffering=0) as file:
                return file.read(status.st_size)
    except (OSError, ValueError):
        pass
    return None


def blob_id(text: bytes) -> bytes:
    """The id that git gives a file with this text."""
    digest = hashlib.sha1(b"blob %d\0" % len(text), usedforsecurity=False)
    digest.update(text)
    return digest.digest()


def count_lines(text: bytes) -> int:
    """Compilers also end a line at a lone carriage return."""
    ends = text.count(b"\n") + (b"\r" in text and text.count(b"\r") - text.count(b"\r\n"))
    return ends + (not text.endswith((b"\n", b"\r")))


def real_path(path: str) -> str:
    """Without `.` and `..`. A link before a `..` is followed, as the compiler's open() did."""
    before, dots, after = path.rpartition("/../")
    if dots and os.path.isabs(path):
        return os.path.normpath(os.path.join(os.path.realpath(before + "/.."), after))
    return os.path.normpath(path)


def is_within(path: str, directory: str) -> bool:
    return path.startswith(directory.rstrip("/") + "/")


def git_top(directory: str) -> str | None:
    """The top of the git work tree that an absolute path lies in."""
    while not os.path.exists(os.path.join(directory, ".git")):
        if directory == os.path.dirname(directory):
            return None
        directory = os.path.dirname(directory)
    return directory


def decode_edited(data: bytes) -> str:
    """Editors add byte order marks and other line ends, which TOML does not allow."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16") if utf16 else data.decode("utf-8-sig", "surrogateescape")
    return re.sub(r"\r+\n?", "\n", text)
