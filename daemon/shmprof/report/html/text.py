"""A source file's bytes as the text that a page shows."""

import io
import re
import tokenize
from collections.abc import Callable

from shmprof.mapping.coverage import FileCoverage
from shmprof.protocol.text import printable

_MAX_SOURCE_SIZE = 16 << 20
_PLAIN = b"\t\n" + bytes(range(ord(" "), ord("~") + 1))
_UNUSUAL = re.compile(r"[^\t\n -~]+")


def shown_text(file: FileCoverage) -> tuple[bytes | None, str]:
    """The text to show, if any, and what a reader should know of it."""
    if file.text is not None and len(file.text) > _MAX_SOURCE_SIZE:
        return None, f"The source is not shown, since it has over {_MAX_SOURCE_SIZE >> 20} MiB."
    return file.text, file.problem


def is_plain(data: bytes) -> bool:
    """Whether each byte is one character of the page."""
    return not data.translate(None, _PLAIN)


def decoder_for(data: bytes) -> Callable[[bytes], str]:
    """It takes any part of the data. Characters that cannot be seen become escapes."""
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        data.decode(encoding, "backslashreplace")
    except (SyntaxError, LookupError, UnicodeError):  # a comment names no usable encoding
        encoding = "utf-8-sig"

    def decode(part: bytes) -> str:
        try:
            text = part.decode(encoding, "backslashreplace")
        except UnicodeError:
            text = part.decode(errors="backslashreplace")
        return _UNUSUAL.sub(lambda found: printable(found[0]), re.sub(r"\r\n?", "\n", text))

    return decode
